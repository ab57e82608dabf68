#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <algorithm>

#include "engine/graph/graph.h"
#include "engine/random.h"
#include "engine/sampling/sampling.h"

namespace millrace {

constexpr std::size_t kMaxLayers = 16;

/// Positions inside a batch count 32-bit words, so this keeps them within 32 bits.
constexpr std::uint64_t kMaxBatchBytes = std::uint64_t{1} << 33;

/// The values key random numbers: never renumber.
enum class Phase : std::uint8_t { kTrain = 0, kValid = 1, kTest = 2, kPresample = 3 };

/// With the dataset and the job's spec, all that a batch depends on.
struct BatchKey {
  Phase phase = Phase::kTrain;
  std::uint64_t epoch = 0;
  std::uint64_t index = 0;

  bool operator==(const BatchKey&) const = default;

  constexpr bool evaluates() const { return phase == Phase::kValid || phase == Phase::kTest; }

  constexpr Random random(std::uint64_t seed, Purpose purpose) const {
    return Random(seed, purpose).at(static_cast<std::uint64_t>(phase)).at(epoch).at(index);
  }
};

/// One layer's edges in CSC form: destination i reads `sources[offsets[i]]` up to
/// `sources[offsets[i + 1]]`.
struct Block {
  std::span<const std::uint32_t> offsets;
  std::span<const std::uint32_t> sources;
  std::span<const float> weights = {};  ///< One for each edge, or none.

  std::size_t destinations() const { return offsets.size() - 1; }
};

/// One of a batch's arrays, which all have 32-bit values.
struct BatchArray {
  /// Each `kOffsets` begins a block, one hop further from the seeds than the last.
  enum Role : std::uint8_t { kOffsets, kSources, kWeights, kNodes, kPairs };

  Role role;
  std::uint32_t first;  ///< In words, from the batch's start.
  std::uint32_t count;
};

/// A view of a batch, in place.
///
/// `nodes` maps local ids to the graph's: the seeds as given, then each sampled node at its first
/// appearance. Every block's destinations are the first so many local ids. Its sources are local
/// ids too, except in the input block, which holds the graph's ids and so reads features directly.
struct Batch {
  BatchKey key;
  std::span<const NodeId> nodes;
  std::vector<Block> blocks;  ///< The input block first.
  /// For link prediction: the local ids of the two ends of each pair to score.
  std::span<const std::uint32_t> pairs;
  std::span<const std::byte> bytes;  ///< All of it.
  std::vector<BatchArray> arrays;    ///< As the batch lists them. The members above view these.

  std::span<const NodeId> seeds() const { return nodes.first(blocks.back().destinations()); }
  std::uint64_t edges() const;
  /// Its seeds, or its true pairs, each of which has so many false ones.
  std::uint64_t examples(std::uint64_t negatives) const {
    return pairs.empty() ? seeds().size() : pairs.size() / 2 / (1 + negatives);
  }

  /// The nodes whose features the input layer reads, each as often as it is read.
  std::array<std::span<const NodeId>, 2> feature_rows() const {
    return {nodes, blocks.front().sources};
  }
  std::uint64_t feature_reads() const { return nodes.size() + blocks.front().sources.size(); }

  /// The view of a copy of `bytes` at `copy`, which is not read and so may be a GPU's address.
  Batch moved_to(const std::byte* copy) const;
};

/// Opens what a BatchWriter wrote.
Batch read_batch(std::span<const std::byte> bytes);

/// The fanouts of a batch with this key.
const Fanout& fanout_for(const Sampling& sampling, const BatchKey& key);

/// The random numbers of such a batch's hop, counted from the seeds.
Random hop_random(const Sampling& sampling, const BatchKey& key, std::size_t hop);

/// A batch of one hop with this key draws for a node what a fixed evaluation draws for it in that
/// layer.
constexpr BatchKey layer_key(std::size_t layer) {
  return {Phase::kTest, layer, 0};
}

/// Lays a batch out in a slot, from the seeds' block down to the input block.
/// A batch that outgrows the slot throws an Error that names --slot-bytes.
class BatchWriter {
 public:
  BatchWriter(std::span<std::byte> slot, const BatchKey& key);

  /// Goes on with the batch that is in `slot`.
  explicit BatchWriter(std::span<std::byte> slot);

  /// Appends an array, and returns it to be filled.
  std::span<std::uint32_t> add(BatchArray::Role role, std::uint64_t count);

  /// Starts a block. Returns its `destinations + 1` offsets, to be filled.
  std::span<std::uint32_t> add_offsets(std::uint64_t destinations) {
    return add(BatchArray::kOffsets, destinations + 1);
  }

  /// Completes the block. Returns its sources, to be filled.
  std::span<std::uint32_t> add_sources(std::uint64_t edges) {
    return add(BatchArray::kSources, edges);
  }

  /// Gives that block weights, and returns them, to be filled.
  std::span<float> add_weights(std::uint64_t edges) {
    return {reinterpret_cast<float*>(add(BatchArray::kWeights, edges).data()), edges};
  }

  /// Completes the batch. Returns its nodes, to be filled.
  std::span<NodeId> add_nodes(std::uint64_t count) { return add(BatchArray::kNodes, count); }

  /// Throws now unless the next block's offsets, and as many nodes, will fit.
  void expect_destinations(std::uint64_t count) const { require(2 * count + 1); }

  /// Likewise for the draws that a block's edges are chosen from. Walks may make more than fit.
  void expect_draws(std::uint64_t count, bool walks) const;

  std::size_t bytes() const;

 private:
  void require(std::uint64_t words) const;

  std::span<std::uint32_t> slot_;
};

/// Gives the finished batch in `slot` its pairs.
inline void add_pairs(std::span<std::byte> slot, std::span<const std::uint32_t> pairs) {
  std::ranges::copy(pairs, BatchWriter(slot).add(BatchArray::kPairs, pairs.size()).begin());
}

/// The most that a batch can hold.
struct BatchBounds {
  struct Layer {
    std::uint64_t destinations = 0;
    std::uint64_t edges = 0;
  };
  std::vector<Layer> layers;  ///< The input layer first.
  bool weighted = false;
  std::uint64_t visits = 0;  ///< The steps of each destination's random walks.
  std::uint64_t pairs = 0;

  std::uint64_t bytes() const;

  /// The most that a hop draws, before it leaves any out.
  std::uint64_t most_draws() const;

  /// These bounds, less what could not fit in `slot_bytes`.
  BatchBounds within(std::uint64_t slot_bytes) const;
};

/// Bounds a batch by its fanouts and by the size of the graph. The bounds always hold, except where
/// a fanout of kAllNeighbors meets a seed that is repeated.
BatchBounds bound_batch(std::uint64_t seeds, const Sampling& sampling, std::uint64_t nodes,
                        std::uint64_t edges);

}  // namespace millrace
