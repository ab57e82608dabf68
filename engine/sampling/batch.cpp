#include "engine/sampling/batch.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

/// A batch is an array of 32-bit words with no padding: this header; then for each block, from the
/// seeds' down, its offsets, its sources and any weights; then the nodes, and any pairs.
enum HeaderWord : std::uint8_t {
  kPhase,
  kEpoch,
  kIndex,
  kLayers,
  kWeighted,  // A bit for each block.
  kPairWords,
  kDestinations,  // One word for each block.
};
constexpr std::uint64_t kHeaderWords = kDestinations + kMaxLayers;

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
  const auto move = [&]<class Word>(std::span<const Word>& words) {
    if (words.data() == nullptr) return;
    const auto offset = std::as_bytes(words).data() - bytes.data();
    words = {reinterpret_cast<const Word*>(copy + offset), words.size()};
  };
  Batch moved = *this;
  moved.bytes = {copy, bytes.size()};
  move(moved.nodes);
  move(moved.pairs);
  for (Block& block : moved.blocks) {
    move(block.offsets);
    move(block.sources);
    move(block.weights);
  }
  return moved;
}

Batch read_batch(std::span<const std::byte> bytes) {
  const auto* const header = reinterpret_cast<const std::uint32_t*>(bytes.data());
  Batch batch;
  batch.key = {static_cast<Phase>(header[kPhase]), header[kEpoch], header[kIndex]};
  batch.blocks.resize(header[kLayers]);
  const std::uint32_t* next = header + kHeaderWords;
  for (std::size_t hop = 0; hop < batch.blocks.size(); ++hop) {
    Block& block = batch.blocks[batch.blocks.size() - 1 - hop];
    block.offsets = {next, std::size_t{header[kDestinations + hop]} + 1};
    block.sources = {next + block.offsets.size(), block.offsets.back()};
    next += block.offsets.size() + block.sources.size();
    if ((header[kWeighted] >> hop & 1) != 0)
      block.weights = {reinterpret_cast<const float*>(next), block.sources.size()};
    next += block.weights.size();
  }
  batch.nodes = {next, batch.blocks.front().destinations()};
  batch.pairs = {next + batch.nodes.size(), header[kPairWords]};
  batch.bytes = std::as_bytes(std::span(header, batch.pairs.data() + batch.pairs.size()));
  return batch;
}

void add_pairs(std::span<std::byte> slot, std::span<const std::uint32_t> pairs) {
  auto* const header = reinterpret_cast<std::uint32_t*>(slot.data());
  const std::uint64_t used = read_batch(slot).bytes.size() / sizeof(std::uint32_t);
  require_room(used + pairs.size(), slot.size() / sizeof(std::uint32_t));
  std::ranges::copy(pairs, header + used);
  header[kPairWords] = static_cast<std::uint32_t>(pairs.size());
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

BatchWriter::BatchWriter(std::span<std::byte> slot, const BatchKey& key)
    : slot_(reinterpret_cast<std::uint32_t*>(slot.data()),
            std::min<std::uint64_t>(slot.size(), kMaxBatchBytes) / sizeof(std::uint32_t)),
      header_(take(kHeaderWords)) {
  std::ranges::fill(header_, 0);
  header_[kPhase] = static_cast<std::uint32_t>(key.phase);
  header_[kEpoch] = static_cast<std::uint32_t>(key.epoch);
  header_[kIndex] = static_cast<std::uint32_t>(key.index);
}

std::span<std::uint32_t> BatchWriter::add_offsets(std::uint64_t destinations) {
  header_[kDestinations + blocks_] = static_cast<std::uint32_t>(destinations);
  header_[kLayers] = static_cast<std::uint32_t>(++blocks_);
  return take(destinations + 1);
}

std::span<std::uint32_t> BatchWriter::add_sources(std::uint64_t edges) {
  return take(edges);
}

std::span<float> BatchWriter::add_weights(std::uint64_t edges) {
  header_[kWeighted] |= 1U << (blocks_ - 1);
  return {reinterpret_cast<float*>(take(edges).data()), edges};
}

void BatchWriter::expect_draws(std::uint64_t count, bool walks) const {
  if (!walks || count > UINT32_MAX) require(count);
}

void BatchWriter::require(std::uint64_t words) const {
  require_room(used_ + words, slot_.size());
}

std::span<std::uint32_t> BatchWriter::take(std::uint64_t words) {
  require(words);
  used_ += words;
  return slot_.subspan(used_ - words, words);
}

std::uint64_t BatchBounds::bytes() const {
  std::uint64_t words = kHeaderWords + layers.front().destinations + 2 * pairs;
  for (const Layer& layer : layers)
    words += layer.destinations + 1 + layer.edges * (weighted ? 2 : 1);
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
