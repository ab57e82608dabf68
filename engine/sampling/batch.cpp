#include "engine/sampling/batch.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

/// A batch is an array of 32-bit words with no padding: this header; then for each block, from the
/// seeds' down, its offsets and its sources; then the nodes.
enum HeaderWord : std::uint8_t {
  kPhase,
  kEpoch,
  kIndex,
  kLayers,
  kDestinations,  // One word for each block.
};
constexpr std::uint64_t kHeaderWords = kDestinations + kMaxLayers;

}  // namespace

std::uint64_t Batch::edges() const {
  std::uint64_t total = 0;
  for (const Block& block : blocks) total += block.sources.size();
  return total;
}

Batch Batch::moved_to(const std::byte* copy) const {
  const auto move = [&](std::span<const std::uint32_t>& words) {
    const auto offset = std::as_bytes(words).data() - bytes.data();
    words = {reinterpret_cast<const std::uint32_t*>(copy + offset), words.size()};
  };
  Batch moved = *this;
  moved.bytes = {copy, bytes.size()};
  move(moved.nodes);
  for (Block& block : moved.blocks) {
    move(block.offsets);
    move(block.sources);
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
  }
  batch.nodes = {next, batch.blocks.front().destinations()};
  batch.bytes = std::as_bytes(std::span(header, next + batch.nodes.size()));
  return batch;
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

void BatchWriter::require(std::uint64_t words) const {
  if (words > slot_.size() - used_) {
    fail(Kind::kFailed,
         "a batch needs at least {}, and a slot of the queue holds {}.\n"
         "Raise --slot-bytes, or lower --batch-size or --fanout.",
         counted((used_ + words) * sizeof(std::uint32_t), "byte"), commas(slot_.size_bytes()));
  }
}

std::span<std::uint32_t> BatchWriter::take(std::uint64_t words) {
  require(words);
  used_ += words;
  return slot_.subspan(used_ - words, words);
}

std::uint64_t BatchBounds::bytes() const {
  std::uint64_t words = kHeaderWords + layers.front().destinations;
  for (const Layer& layer : layers) words += layer.destinations + 1 + layer.edges;
  return capped_product({words, sizeof(std::uint32_t)});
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

BatchBounds bound_batch(std::uint64_t seeds, const Fanout& fanout, std::uint64_t nodes,
                        std::uint64_t edges) {
  BatchBounds bounds{.layers = std::vector<BatchBounds::Layer>(fanout.size())};
  std::uint64_t destinations = seeds;
  for (std::size_t layer = fanout.size(); layer-- > 0;) {
    std::uint64_t sampled = edges;
    if (fanout[layer] != kAllNeighbors) {
      // Each edge is drawn at most once, but for those of repeated seeds.
      const std::uint64_t each = std::min<std::uint64_t>(fanout[layer], edges);
      sampled =
          std::min(capped_product({destinations, each}), edges + capped_product({seeds, each}));
    }
    bounds.layers[layer] = {.destinations = destinations, .edges = sampled};
    destinations = std::min(destinations + sampled, nodes + seeds);
  }
  return bounds;
}

}  // namespace millrace
