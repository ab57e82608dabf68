#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "engine/dataset/feature_type.h"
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

  /// Whether a node's label is a row of targets.bin, and not a class in label.bin.
  bool has_targets() const { return task->has_targets(); }

  std::uint64_t seeds() const {
    return splits[kTrainSplit] + splits[kValidSplit] + splits[kTestSplit];
  }
};

}  // namespace millrace
