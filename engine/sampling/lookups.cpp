#include <algorithm>
#include <utility>

#include "base/huge_buffer.h"
#include "engine/sampling/sampler.h"

namespace millrace {

/// Gives the input layer local ids too, so that each embedding is read once and has one gradient.
class LookupSampler final : public Sampler {
 public:
  LookupSampler(std::unique_ptr<Sampler> sampler, Topology topology)
      : sampler_(std::move(sampler)),
        topology_(std::move(topology)),
        places_(topology_.embeddings() * sizeof(std::uint32_t), "a sampler's table of lookups") {}

 private:
  static constexpr std::size_t kAhead = 16;

  std::size_t write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                    std::span<const std::uint64_t> hidden) override {
    sampler_->write(key, seeds, slot, hidden);
    const Batch batch = read_batch(slot);
    BatchWriter writer(slot);
    for (std::uint32_t table = 0; table < topology_.tables.size(); ++table) {
      if (topology_.tables[table].learned == 0) continue;
      list(batch, table);
      std::ranges::copy(rows_, writer.add(BatchArray::kLookups, rows_.size(), table).begin());
    }
    return writer.bytes();
  }

  void list(const Batch& batch, std::uint32_t table) {
    // For each node: its place plus one, or 0.
    const std::span places =
        places_.as<std::uint32_t>().subspan(topology_.embeddings_before(table));
    rows_.assign(batch.nodes[table].begin(), batch.nodes[table].end());
    for (std::size_t i = rows_.size(); i > 0; --i) places[rows_[i - 1]] = i;
    for (const Block& block : batch.blocks) {
      if (block.layer > 0 || topology_.relations[block.relation].source != table) continue;
      const std::span sources(const_cast<NodeId*>(block.sources.data()), block.sources.size());
      for (std::size_t e = 0; e < sources.size(); ++e) {
        if (e + kAhead < sources.size()) __builtin_prefetch(&places[sources[e + kAhead]], 1);
        std::uint32_t& place = places[sources[e]];
        if (place == 0) {
          rows_.push_back(sources[e]);
          place = rows_.size();
        }
        sources[e] = place - 1;
      }
    }
    for (const NodeId row : rows_) places[row] = 0;
  }

  std::unique_ptr<Sampler> sampler_;
  Topology topology_;
  HugeBuffer places_;
  std::vector<NodeId> rows_;
};

std::unique_ptr<Sampler> with_lookups(std::unique_ptr<Sampler> sampler, const Topology& topology) {
  if (!sampler || topology.embedding_width() == 0) return sampler;
  return std::make_unique<LookupSampler>(std::move(sampler), topology);
}

}  // namespace millrace
