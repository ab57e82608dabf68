#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "engine/dataset/feature_type.h"
#include "engine/dataset/topology.h"
#include "engine/tasks/tasks.h"

namespace millrace {

/// The splits, in the order that every per-split array uses.
enum Split : std::uint8_t { kTrainSplit, kValidSplit, kTestSplit };
constexpr std::array<Split, 3> kSplits{kTrainSplit, kValidSplit, kTestSplit};
constexpr std::array<std::string_view, 3> kSplitFiles{"train_set.bin", "valid_set.bin",
                                                      "test_set.bin"};
using SplitSizes = std::array<std::uint64_t, 3>;

constexpr std::uint64_t kMaxNodes = 0xFFFF'FFFF;
constexpr std::uint64_t kMaxEdges = std::uint64_t{1} << 48;
constexpr std::uint64_t kMaxFeatureDim = 1 << 20;
constexpr std::uint64_t kMaxClasses = 1 << 20;

/// A dataset's sizes.
struct DatasetShape {
  std::uint64_t nodes = 0;
  std::uint64_t edges = 0;
  std::uint64_t feature_dim = 0;
  std::uint64_t classes = 0;  ///< Or the columns of targets.bin.
  SplitSizes splits{};
  FeatureType feature_type = FeatureType::kF32;
  const Task* task = &kClassification;
  /// The model's inputs, where a job makes them from the features, and 0 where they are feat.bin.
  std::uint64_t encoded_dim = 0;
  /// For a job that takes every neighbour: the edges into the nodes that a split lists again, once
  /// for each repeat, and the most of those that lead to one node.
  std::uint64_t repeated_edges = 0;
  std::uint64_t repeated_degree = 0;

  std::uint64_t columns = 0;  ///< The values in a row of columns.bin.
  /// The last of the classes, which only the test period has. A job that does not refit has no
  /// output for them.
  std::uint64_t late_classes = 0;

  // For a relation of a typed dataset: the nodes of its source, and the rows of its table of edges.
  // The `sources` of a target with times are the rows of its table.
  std::uint64_t sources = 0;
  std::uint64_t edge_rows = 0;

  /// Of a typed job. The sizes above are then those of its labels' table, or of its links'
  /// relation.
  Topology typed = {};
  /// Of a graph or a relation: the links that the user holds out, to validate and to test on.
  std::array<std::uint64_t, 2> listed_links{};

  /// That, or else the one table and the one relation of those sizes.
  Topology topology() const {
    if (typed.typed()) return typed;
    return {{{"", false, nodes, feature_dim, feature_type, encoded_dim > 0}}, {{.edges = edges}}};
  }

  /// Of features, in all the tables.
  std::uint64_t rows() const { return typed.typed() ? typed.rows() : nodes; }
  std::uint64_t values() const { return typed.typed() ? typed.values() : nodes * feature_dim; }

  /// Whether a node's label is a row of targets.bin, and not a class in label.bin.
  bool has_targets() const { return task->has_targets(); }

  std::uint64_t seeds() const {
    return splits[kTrainSplit] + splits[kValidSplit] + splits[kTestSplit];
  }
};

/// The share of the nodes that each split gets, as --split gives them.
using Shares = std::array<double, 3>;

/// Refuses shares that leave nothing to train on, or add up to more than 1.
inline void check_shares(const Shares& shares) {
  const auto [train, valid, test] = shares;
  if (train > 0 && valid >= 0 && test >= 0 && train + valid + test <= 1 + 1e-9) return;
  fail(Kind::kInvalid,
       "--split is {},{},{}. Give the shares of training, validation and test nodes: the first "
       "above 0, and together at most 1.",
       train, valid, test);
}

/// At least one of `nodes` trains. Shares that add up to 1 leave no node out.
inline SplitSizes split_sizes(const Shares& shares, std::uint64_t nodes) {
  SplitSizes sizes{};
  double share_so_far = 0;
  std::uint64_t taken = 0;
  for (const Split split : kSplits) {
    share_so_far += shares.at(split);
    const std::uint64_t end = std::llround(share_so_far * static_cast<double>(nodes));
    sizes.at(split) = std::min(std::max<std::uint64_t>(end, 1), nodes) - taken;
    taken += sizes.at(split);
  }
  return sizes;
}

}  // namespace millrace
