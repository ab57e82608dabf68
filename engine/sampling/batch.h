#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <algorithm>

#include "engine/graph/graph.h"
#include "engine/random.h"
#include "engine/sampling/bounds.h"
#include "engine/tasks/task.h"

namespace millrace {

constexpr std::size_t kMaxLayers = 16;

/// Positions inside a batch count 32-bit words, so this keeps them within 32 bits.
constexpr std::uint64_t kMaxBatchBytes = std::uint64_t{1} << 33;

/// The values key random numbers: never renumber.
enum class Phase : std::uint8_t { kTrain = 0, kValid = 1, kTest = 2, kPresample = 3, kRefit = 4 };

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

/// One relation's edges in one layer, in CSC form: destination i reads `sources[offsets[i]]` up to
/// `sources[offsets[i + 1]]`.
struct Block {
  std::span<const std::uint32_t> offsets;
  std::span<const std::uint32_t> sources;
  std::span<const float> weights = {};  ///< One for each edge, or none.
  /// If the edges have features: each one's row in their table.
  std::span<const std::uint32_t> edge_rows = {};
  std::uint32_t layer = 0;
  std::uint32_t relation = 0;

  std::size_t destinations() const { return offsets.size() - 1; }
};

/// A batch is 32-bit words: a header, and then its arrays, each after a header that
/// gives its role, its relation, its table and its length.
constexpr std::uint32_t kBatchHeaderWords = 4;
constexpr std::uint32_t kArrayHeaderWords = 2;
/// With the most padding that may come before a table of values.
constexpr std::uint32_t kTableHeaderWords = 2 * kArrayHeaderWords + 3;

struct BatchArray {
  /// Each `kRows` begins a layer, one hop further from the seeds than the last, and has the number
  /// of its destinations in each table. Each `kOffsets` begins a block of that layer.
  enum Role : std::uint8_t {
    kRows,
    kOffsets,
    kSources,
    kWeights,
    kEdgeRows,
    kNodes,
    kPairs,
    kHistory,
    kExamples,
    kPairFeatures,
    kPadding,
    kLookups,
    kPairOffsets
  };

  Role role;
  std::uint32_t relation;
  std::uint32_t table;  ///< The one whose rows it names.
  std::uint32_t first;  ///< In words, from the batch's start.
  std::uint32_t count;
};

/// A view of a batch, in place.
///
/// For each table, `nodes` maps local ids to the graph's: the seeds as given, then each sampled
/// node at its first appearance. A layer's destinations are the first so many local ids. A block's
/// sources are local ids too, except in the input layer, where they are the graph's ids and so read
/// features directly. Those of a table with embeddings are places in its `lookups` instead.
///
/// With times, a row is a node as one example sees it, and no two edges share a source.
struct Batch {
  /// Rows of one table's features.
  struct FeatureRows {
    std::uint32_t table;
    std::span<const NodeId> rows;
  };

  BatchKey key;
  /// The input layer's sources are not here, but at the same place in a GPU's mirror of the queue.
  bool is_mirrored = false;
  std::vector<std::span<const NodeId>> nodes;
  /// For each layer, from the input layer on, its destinations in each table.
  std::vector<std::vector<std::uint32_t>> rows;
  std::vector<Block> blocks;  ///< By layer in that order, and then by relation.
  /// For link prediction: the places among the seeds of the two ends of each pair to score. The
  /// seeds of a second table follow those of the first. Any shared negatives come last.
  std::span<const std::uint32_t> pairs;
  std::span<const float> pair_features;  ///< A row for each pair, if the model has a scorer.
  /// For a scorer that learns apart: what to take from its score of each of those rows.
  std::span<const float> pair_offsets;
  /// For each table with embeddings: its `nodes`, and then the other sources of the input layer.
  std::vector<std::span<const NodeId>> lookups;
  /// With times, for each table: the history of each of its `nodes`, as in history.h.
  std::vector<std::span<const float>> histories;
  std::span<const std::uint32_t> examples_of_seeds;  ///< Of a forecast. They have the labels.
  std::span<const std::byte> bytes;                  ///< All of it.
  std::vector<BatchArray> arrays;  ///< As the batch lists them. The members above view these.

  /// Those of the first table that has any.
  std::span<const NodeId> seeds() const;
  /// The seeds' rows in the labels.
  std::span<const NodeId> labelled() const {
    return examples_of_seeds.empty() ? seeds() : examples_of_seeds;
  }
  const Block& block(std::size_t layer, std::size_t relation) const;
  std::uint64_t edges() const;
  /// Its seeds, or its true pairs.
  std::uint64_t examples(const Objective& objective) const {
    if (pairs.empty()) return seeds().size();
    return (pairs.size() - objective.shared_negatives) / 2 / (1 + objective.negatives);
  }

  /// The rows whose features it reads, each as often as it is read.
  std::vector<FeatureRows> feature_rows() const;
  std::uint64_t feature_reads() const;

  /// The view of a copy of `bytes` at `copy`, which is not read and so may be a GPU's address.
  Batch moved_to(const std::byte* copy) const;
};

/// Opens what a BatchWriter wrote.
Batch read_batch(std::span<const std::byte> bytes);

/// The random numbers of a batch's hop, counted from the seeds, along one relation.
Random hop_random(const Sampling& sampling, const BatchKey& key, std::size_t hop,
                  std::uint32_t relation = 0);

/// A batch of one hop with this key draws for a node what a fixed evaluation draws for it in that
/// layer.
constexpr BatchKey layer_key(std::size_t layer) {
  return {Phase::kTest, layer, 0};
}

/// Lays a batch out in a slot, from the seeds' layer down to the input layer.
/// A batch that outgrows the slot throws an Error that names --slot-bytes.
class BatchWriter {
 public:
  BatchWriter(std::span<std::byte> slot, const BatchKey& key);

  /// Goes on with the batch that is in `slot`.
  explicit BatchWriter(std::span<std::byte> slot);

  /// Appends an array, and returns it to be filled.
  std::span<std::uint32_t> add(BatchArray::Role role, std::uint64_t count, std::uint32_t table = 0);

  /// Starts a layer. `known` counts each table's nodes so far, and those of the `hop`'s tables are
  /// its destinations.
  void add_layer(const HopPlan& hop, std::span<const std::uint32_t> known);

  /// Starts a block. Returns its `destinations + 1` offsets, to be filled.
  std::span<std::uint32_t> add_offsets(std::uint64_t destinations, std::uint32_t relation) {
    relation_ = relation;
    return add(BatchArray::kOffsets, destinations + 1);
  }

  /// Gives that block weights, and returns them, to be filled.
  std::span<float> add_weights(std::uint64_t edges) {
    return {reinterpret_cast<float*>(add(BatchArray::kWeights, edges).data()), edges};
  }
  /// Appends rows of values, aligned for a GPU to read four at once.
  std::span<float> add_table(BatchArray::Role role, std::uint64_t count, std::uint32_t table = 0);

  /// As Batch::is_mirrored.
  void set_mirrored();

  /// Throws now unless so many more words will fit.
  void require(std::uint64_t words) const;

  /// Likewise for the draws that a block's edges are chosen from. Walks may make more than fit.
  void expect_draws(std::uint64_t count, bool walks) const;

  std::size_t bytes() const;

 private:
  std::span<std::uint32_t> slot_;
  std::uint32_t relation_ = 0;
};

/// Gives the finished batch in `slot` its pairs.
inline void add_pairs(std::span<std::byte> slot, std::span<const std::uint32_t> pairs) {
  std::ranges::copy(pairs, BatchWriter(slot).add(BatchArray::kPairs, pairs.size()).begin());
}

}  // namespace millrace
