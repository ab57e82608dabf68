#include "engine/sampling/batch.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

/// A batch is 32-bit words with no padding: this header, and then its arrays, each after two words
/// that give its role and its length.
enum HeaderWord : std::uint8_t { kPhase, kEpoch, kIndex, kUsedWords };
constexpr std::uint32_t kHeaderWords = 4;
constexpr std::uint32_t kArrayHeaderWords = 2;

/// Points the batch's views at its arrays, in memory that starts at `start` and is not read.
void bind_arrays(Batch& batch, const std::byte* start) {
  batch.bytes = {start, batch.bytes.size()};
  batch.blocks.clear();
  for (const auto& [role, first, count] : batch.arrays) {
    const std::span words(reinterpret_cast<const std::uint32_t*>(start) + first, count);
    switch (role) {
      case BatchArray::kOffsets:
        batch.blocks.insert(batch.blocks.begin(), {words, {}});
        break;
      case BatchArray::kSources:
        batch.blocks.front().sources = words;
        break;
      case BatchArray::kWeights:
        batch.blocks.front().weights = {reinterpret_cast<const float*>(words.data()), count};
        break;
      case BatchArray::kNodes:
        batch.nodes = words;
        break;
      case BatchArray::kPairs:
        batch.pairs = words;
        break;
    }
  }
}

void require_room(std::uint64_t words, std::uint64_t slot_words) {
  if (words <= slot_words) return;
  fail(Kind::kFailed,
       "a batch needs at least {}, and a slot of the queue holds {}.\n"
       "Raise --slot-bytes, or lower --batch-size or --fanout.",
       counted(words * sizeof(std::uint32_t), "byte"), commas(slot_words * sizeof(std::uint32_t)));
}

std::uint64_t bound_edges(const Sampling& sampling, std::int32_t fanout, std::uint64_t seeds,
                          std::uint64_t destinations, std::uint64_t edges) {
  if (sampling.method->walks)
    return capped_product({destinations, std::min(static_cast<std::uint32_t>(fanout),
                                                  sampling.walks.count * sampling.walks.length)});
  if (fanout == kAllNeighbors) return edges;
  const auto each = static_cast<std::uint64_t>(fanout);
  if (sampling.method->replaces) return capped_product({destinations, each});
  // Each edge is drawn at most once, but for those of repeated seeds.
  return std::min(capped_product({destinations, std::min(each, edges)}),
                  edges + capped_product({seeds, std::min(each, edges)}));
}

}  // namespace

std::uint64_t Batch::edges() const {
  std::uint64_t total = 0;
  for (const Block& block : blocks) total += block.sources.size();
  return total;
}

Batch Batch::moved_to(const std::byte* copy) const {
  Batch moved = *this;
  bind_arrays(moved, copy);
  return moved;
}

Batch read_batch(std::span<const std::byte> bytes) {
  const auto* const words = reinterpret_cast<const std::uint32_t*>(bytes.data());
  Batch batch;
  batch.key = {static_cast<Phase>(words[kPhase]), words[kEpoch], words[kIndex]};
  batch.bytes = std::as_bytes(std::span(words, words[kUsedWords]));
  for (std::uint32_t at = kHeaderWords; at < words[kUsedWords];
       at += kArrayHeaderWords + words[at + 1])
    batch.arrays.push_back(
        {static_cast<BatchArray::Role>(words[at]), at + kArrayHeaderWords, words[at + 1]});
  bind_arrays(batch, bytes.data());
  return batch;
}

const Fanout& fanout_for(const Sampling& sampling, const BatchKey& key) {
  return key.evaluates() && !sampling.eval_fanout.empty() ? sampling.eval_fanout : sampling.fanout;
}

Random hop_random(const Sampling& sampling, const BatchKey& key, std::size_t hop) {
  if (!sampling.fixed_evaluation || !key.evaluates())
    return key.random(sampling.seed, Purpose::kNeighbors).at(hop);
  const std::size_t layer = sampling.fanout.size() - 1 - hop;
  return layer_key(layer).random(sampling.seed, Purpose::kNeighbors).at(0);
}

BatchWriter::BatchWriter(std::span<std::byte> slot)
    : slot_(reinterpret_cast<std::uint32_t*>(slot.data()),
            std::min<std::uint64_t>(slot.size(), kMaxBatchBytes) / sizeof(std::uint32_t)) {}

BatchWriter::BatchWriter(std::span<std::byte> slot, const BatchKey& key) : BatchWriter(slot) {
  require_room(kHeaderWords, slot_.size());
  slot_[kPhase] = static_cast<std::uint32_t>(key.phase);
  slot_[kEpoch] = static_cast<std::uint32_t>(key.epoch);
  slot_[kIndex] = static_cast<std::uint32_t>(key.index);
  slot_[kUsedWords] = kHeaderWords;
}

std::span<std::uint32_t> BatchWriter::add(BatchArray::Role role, std::uint64_t count) {
  require(kArrayHeaderWords + count);
  const std::span array = slot_.subspan(slot_[kUsedWords], kArrayHeaderWords + count);
  array[0] = role;
  array[1] = static_cast<std::uint32_t>(count);
  slot_[kUsedWords] += array.size();
  return array.subspan(kArrayHeaderWords);
}

std::size_t BatchWriter::bytes() const {
  return slot_[kUsedWords] * sizeof(std::uint32_t);
}

void BatchWriter::expect_draws(std::uint64_t count, bool walks) const {
  if (!walks || count > UINT32_MAX) require(count);
}

void BatchWriter::require(std::uint64_t words) const {
  require_room(slot_[kUsedWords] + words, slot_.size());
}

std::uint64_t BatchBounds::bytes() const {
  const std::uint64_t per_edge = weighted ? 2 : 1;
  std::uint64_t words = kHeaderWords + kArrayHeaderWords + layers.front().destinations;
  if (pairs > 0) words += kArrayHeaderWords + 2 * pairs;
  for (const Layer& layer : layers)
    words +=
        kArrayHeaderWords + layer.destinations + 1 + per_edge * (kArrayHeaderWords + layer.edges);
  return capped_product({words, sizeof(std::uint32_t)});
}

std::uint64_t BatchBounds::most_draws() const {
  std::uint64_t most = 0;
  for (const Layer& layer : layers)
    most = std::max({most, layer.edges, capped_product({layer.destinations, visits})});
  return most;
}

BatchBounds BatchBounds::within(std::uint64_t slot_bytes) const {
  const std::uint64_t words = slot_bytes / sizeof(std::uint32_t);
  BatchBounds smaller = *this;
  for (Layer& layer : smaller.layers) {
    // A destination takes an offset and an entry in the list of nodes.
    layer.destinations = std::min(layer.destinations, words / 2);
    layer.edges = std::min(layer.edges, words);
  }
  return smaller;
}

BatchBounds bound_batch(std::uint64_t seeds, const Sampling& sampling, std::uint64_t nodes,
                        std::uint64_t edges) {
  BatchBounds bounds{.layers = std::vector<BatchBounds::Layer>(sampling.fanout.size())};
  if (sampling.method->walks)
    bounds.visits = std::uint64_t{sampling.walks.count} * sampling.walks.length;
  for (const Fanout* const fanout : {&sampling.fanout, &sampling.eval_fanout}) {
    std::uint64_t destinations = seeds;
    for (std::size_t layer = fanout->size(); layer-- > 0;) {
      const std::uint64_t sampled =
          bound_edges(sampling, (*fanout)[layer], seeds, destinations, edges);
      BatchBounds::Layer& most = bounds.layers[layer];
      most.destinations = std::max(most.destinations, destinations);
      most.edges = std::max(most.edges, sampled + (sampling.self_loops ? destinations : 0));
      bounds.weighted |= sampling.weighs((*fanout)[layer]);
      destinations = std::min(destinations + sampled, nodes + seeds);
    }
  }
  return bounds;
}

}  // namespace millrace
