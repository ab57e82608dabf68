// The sampler on a GPU. It queues a whole batch, waits once for its sizes, and once for its arrays.

#include "engine/gpu/memory.h"
#include "engine/sampling/cuda/gpu_graph.h"
#include "engine/sampling/cuda/kernels.h"
#include "engine/sampling/cuda/layout.h"
#include "engine/sampling/sampler.h"

namespace millrace {
namespace {

using gpu::Count;
using gpu::Lists;
using gpu::Stream;

class GpuSampler final : public Sampler {
 public:
  explicit GpuSampler(const GpuSamplerConfig& config)
      : sampling_(sized_for(config.sampling, config.graphs)),
        plans_{sampling_.plan(false), sampling_.plan(true)},
        bounds_(config.bounds),
        layout_(config.bounds, sampling_.keeps_every_draw() && config.bounds.pairs == 0),
        graph_(config),
        slots_(config.slots),
        pin_(config.slots, config.warn),
        offered_mirror_(config.mirror) {
    gpu::fill(counts_.as(), 0);  // All of them are read back, though not all may be written.
  }

  ~GpuSampler() override {
    if (mirror_) gpu::close_shared(mirror_);
  }

  bool usable() const { return graph_.usable(); }

 private:
  /// A block that has been queued.
  struct Queued {
    Lists edges;
    std::optional<Count> draws;  ///< Unless they are its edges.
    bool walking;
    Count known;  ///< Its sources' table's nodes, with its own.
  };

  std::size_t write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                    std::span<const std::uint64_t> hidden) override {
    try {
      BatchWriter writer(slot, key);
      const std::vector<HopPlan>& plan = plans_.at(key.evaluates() ? 1 : 0);
      const std::vector<std::uint32_t> seed_counts = start(seeds, writer);
      const std::vector<Queued> blocks = queue_hops(key, plan, seed_counts, hidden);
      gpu::download(std::as_writable_bytes(std::span(sizes_)), counts_.as().data(),
                    Stream::kCompute);
      gpu::finish(Stream::kCompute);
      send_hops(plan, seed_counts, blocks, writer);
      gpu::finish(Stream::kCompute);
      return writer.bytes();
    } catch (...) {
      gpu::quiesce();  // No copy may land in the slot once it has been given back.
      throw;
    }
  }

  /// Returns each table's number of seeds.
  std::vector<std::uint32_t> start(const AllSeeds& seeds, const BatchWriter& writer) {
    const Topology& topology = sampling_.topology;
    if (base_ < layout_.marks_each) {
      gpu::fill(marks_.as(), 0xFF);
      base_ = UINT32_MAX;
    }
    base_ -= std::min<std::uint64_t>(base_, layout_.marks_each);
    counts_used_ = 0;
    tables_.clear();
    gpu::Numbering next{marks_.as<std::uint32_t>().data(), base_, nodes_.as<NodeId>().data(), {}};
    for (const Topology::Table& table : topology.tables) {
      tables_.push_back(next);
      next.nodes += bounds_.nodes_of(tables_.size() - 1);
      if (!table.of_edges) next.marks += table.rows;
    }
    std::vector<std::uint32_t> counts(tables_.size());
    for (std::size_t which = 0; const std::uint32_t table : topology.seeds) {
      const std::span given = seeds.at(which++).nodes;
      expect_nodes(given.size(), writer);
      require_fit(given.size(), bounds_.nodes_of(table));
      tables_[table].known.most = counts[table] = given.size();
      gpu::upload(tables_[table].nodes, std::as_bytes(given), Stream::kCompute);
      if (!topology.tables[table].of_edges)
        gpu::for_each_up_to(given.size(), gpu::MarkSeeds{tables_[table]});
    }
    return counts;
  }

  std::vector<Queued> queue_hops(const BatchKey& key, const std::vector<HopPlan>& plan,
                                 const std::vector<std::uint32_t>& seed_counts,
                                 std::span<const std::uint64_t> hidden) {
    const std::span hidden_there = hidden_.as<std::uint64_t>().first(hidden.size());
    gpu::upload(hidden_there.data(), std::as_bytes(hidden), Stream::kCompute);
    std::vector<Queued> blocks;
    std::uint64_t offsets_used = 0;
    std::uint64_t edges_used = 0;
    gpu::Relabel earlier;
    for (std::size_t number = 0; number < plan.size(); ++number) {
      const std::size_t layer = plan.size() - 1 - number;
      const BatchBounds::Layer& most = bounds_.layers[layer];
      const std::vector<gpu::Numbering> destinations = tables_;
      for (const HopPlan::Draw& draw : plan[layer].draws) {
        const Topology::Relation& relation = sampling_.topology.relations[draw.relation];
        gpu::Destinations from{destinations[relation.target].nodes,
                               destinations[relation.target].known, seed_counts[relation.target],
                               make_hop(sampling_, graph_.graphs(), draw, hidden_there,
                                        hop_random(sampling_, key, number, draw.relation))};
        from.rows.most = std::min(from.rows.most, most.rows_of(relation.target));
        const Lists edges{
            offsets_.as<std::uint32_t>().data() + offsets_used,
            new_count(),
            most.edges_of(draw.relation),
            sources_.as<NodeId>().data() + edges_used,
            sampling_.weighs(draw) ? weights_.as<float>().data() + edges_used : nullptr,
            relation.edge_table ? edge_rows_.as<std::uint32_t>().data() + edges_used : nullptr};
        offsets_used += most.rows_of(relation.target) + 1;
        edges_used += edges.room;

        gpu::Numbering& table = tables_[relation.source];
        const bool plain = sampling_.keeps_every_draw(draw) && from.hop.hidden_count == 0;
        const std::optional<Count> draws = queue_block(
            from, edges, layer > 0 ? table : gpu::Numbering{}, std::exchange(earlier, {}), plain);
        if (layer > 0) {
          const gpu::NumberSources numbering{edges, table, new_count(),
                                             bounds_.nodes_of(relation.source)};
          gpu::scan(edges.room, numbering, scratch_.as());
          table.known = {numbering.grown, numbering.room};
          earlier = {edges.size(), edges.sources, table.marks, base_};
        }
        blocks.push_back({edges, draws, from.hop.walking, table.known});
      }
    }
    gpu::for_each_up_to(earlier.edges.most, earlier);
    return blocks;
  }

  /// Returns the number of draws, unless the block is `plain` and they are its edges.
  std::optional<Count> queue_block(const gpu::Destinations& from, const Lists& edges,
                                   const gpu::Numbering& seen, const gpu::Relabel& earlier,
                                   bool plain) {
    const Lists draws = plain
                            ? edges
                            : Lists{draw_offsets_.as<std::uint32_t>().data(),
                                    new_count(),
                                    layout_.draws,
                                    drawn_.as<NodeId>().data(),
                                    scales_.as<float>().data(),
                                    edges.places ? positions_.as<std::uint32_t>().data() : nullptr};
    gpu::scan(from.rows.most, gpu::MeasureDraws{from, draws}, scratch_.as());
    const gpu::DrawRows by_rows{from, draws};
    if (plain || from.hop.uniform) {
      gpu::for_each_up_to(
          std::max(draws.room, earlier.edges.most),
          gpu::DrawUniformly{from, draws, plain ? seen : gpu::Numbering{}, earlier});
    } else {
      gpu::for_each_up_to(earlier.edges.most, earlier);
      gpu::for_each_up_to(from.rows.most, by_rows);
    }
    if (plain) return std::nullopt;
    gpu::scan(from.rows.most, gpu::MeasureKept{by_rows, edges}, scratch_.as());
    gpu::for_each_up_to(from.rows.most, gpu::WriteKept{by_rows, edges, seen});
    return draws.size();
  }

  /// Lays the batch out by its sizes. The writer refuses one that outgrows its slot.
  void send_hops(const std::vector<HopPlan>& plan, std::vector<std::uint32_t> known,
                 const std::vector<Queued>& blocks, BatchWriter& writer) {
    std::byte* const mirror = open_mirror();
    if (mirror) writer.set_mirrored();
    auto block = blocks.begin();
    for (std::size_t layer = plan.size(); layer-- > 0;) {
      const std::vector<std::uint32_t> destinations = known;
      writer.add_layer(plan[layer], destinations);
      for (const HopPlan::Draw& draw : plan[layer].draws) {
        const Topology::Relation& relation = sampling_.topology.relations[draw.relation];
        const auto& [edges, draws, walking, its_known] = *block++;
        const std::span offsets = writer.add_offsets(destinations[relation.target], draw.relation);
        require_fit(destinations[relation.target], bounds_.layers[layer].rows_of(relation.target));
        if (draws) {
          writer.expect_draws(size_of(*draws), walking);
          require_fit(size_of(*draws), draws->most);
        }
        const std::span sources =
            writer.add(BatchArray::kSources, size_of(edges.size()), relation.source);
        require_fit(sources.size(), edges.room);
        send(offsets, edges.offsets);
        if (layer == 0 && mirror) {
          gpu::copy(mirror + (std::as_bytes(sources).data() - slots_.data()),
                    std::as_bytes(std::span(edges.sources, sources.size())), Stream::kCompute);
        } else {
          send(sources, edges.sources);
        }
        if (sampling_.weighs(draw)) send(writer.add_weights(sources.size()), edges.weights);
        if (relation.edge_table)
          send(writer.add(BatchArray::kEdgeRows, sources.size(), *relation.edge_table),
               edges.places);
        if (layer == 0 || sources.empty()) continue;
        expect_nodes(size_of(its_known), writer);
        require_fit(size_of(its_known), its_known.most);
        known[relation.source] = size_of(its_known);
      }
    }
    for (std::uint32_t table = 0; table < known.size(); ++table)
      send(writer.add(BatchArray::kNodes, known[table], table), tables_[table].nodes);
  }

  /// Null unless a trainer on this GPU offers one now.
  std::byte* open_mirror() {
    const auto handle = offered_mirror_ ? offered_mirror_() : std::nullopt;
    if (!handle) return nullptr;
    if (!std::exchange(tried_mirror_, true)) mirror_ = gpu::open_shared(*handle);
    return mirror_;
  }

  template <class T>
  static gpu::Buffer array_of(std::uint64_t count) {
    return {count * sizeof(T), gpu::Use::kSampler};
  }

  template <class T>
  static void send(std::span<T> to, const T* from) {
    gpu::download(std::as_writable_bytes(to), from, Stream::kCompute);
  }

  std::uint64_t* new_count() { return counts_.as<std::uint64_t>().data() + counts_used_++; }

  /// Once the sizes have come back.
  std::uint64_t size_of(Count count) const {
    return count.at ? sizes_[count.at - counts_.as<std::uint64_t>().data()] : count.most;
  }

  static void require_fit(std::uint64_t count, std::uint64_t room) {
    if (count > room) fail(Kind::kFailed, "a batch outgrew its planned bounds: this is a bug");
  }

  /// As BatchBounds::within counts them.
  void expect_nodes(std::uint64_t count, const BatchWriter& writer) const {
    writer.require(sampling_.topology.typed() ? count : 2 * count + 1);
  }

  Sampling sampling_;
  std::array<std::vector<HopPlan>, 2> plans_;  ///< For training, and for evaluation.
  BatchBounds bounds_;
  GpuSamplerLayout layout_;
  GpuGraph graph_;
  std::span<std::byte> slots_;
  gpu::Pin pin_;
  decltype(GpuSamplerConfig::mirror) offered_mirror_;
  std::byte* mirror_ = nullptr;
  bool tried_mirror_ = false;

  gpu::Buffer marks_ = array_of<std::uint32_t>(layout_.nodes);
  gpu::Buffer nodes_ = array_of<NodeId>(layout_.listed);
  gpu::Buffer counts_ = array_of<std::uint64_t>(layout_.counts);
  gpu::Buffer offsets_ = array_of<std::uint32_t>(layout_.offsets);
  gpu::Buffer sources_ = array_of<NodeId>(layout_.edges);
  gpu::Buffer weights_ = array_of<float>(layout_.draws > 0 ? layout_.edges : 0);
  gpu::Buffer edge_rows_ = array_of<std::uint32_t>(layout_.positions > 0 ? layout_.edges : 0);
  gpu::Buffer draw_offsets_ = array_of<std::uint32_t>(layout_.rows + 1);
  gpu::Buffer drawn_ = array_of<NodeId>(layout_.draws);
  gpu::Buffer scales_ = array_of<float>(layout_.draws);
  gpu::Buffer positions_ = array_of<std::uint32_t>(layout_.positions);
  gpu::Buffer hidden_ = array_of<std::uint64_t>(layout_.hidden);
  gpu::Buffer scratch_ = array_of<std::byte>(layout_.scratch);
  std::vector<std::uint64_t> sizes_ = std::vector<std::uint64_t>(layout_.counts);

  // Of the batch in hand.
  std::vector<gpu::Numbering> tables_;
  std::uint32_t base_ = 0;
  std::size_t counts_used_ = 0;
};

}  // namespace

std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& config) {
  if (config.sampling.topology.timing) return make_timed_gpu_sampler(config);
  auto sampler = std::make_unique<GpuSampler>(config);
  return sampler->usable() ? std::move(sampler) : nullptr;
}

}  // namespace millrace
