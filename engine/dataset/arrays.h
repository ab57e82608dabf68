#pragma once

#include <vector>

#include "base/arithmetic.h"
#include "engine/dataset/shape.h"

namespace millrace {

/// One of a dataset's arrays. Opening, checking sizes, the manifest, watching for changes, loading,
/// sharing between jobs, fingerprints and memory plans all walk the table below.
struct ArraySpec {
  enum Role : std::uint8_t { kGraph, kFeatures, kLabels, kEnds, kTimes };
  enum Extent : std::uint8_t {
    kOne,
    kNodes,
    kNodesAndOne,
    kEdges,
    kFeatureDim,
    kColumns,
    kClasses,
    kTrain,
    kValid,
    kTest,
    kSeeds,
    kValidLinks,
    kTestLinks,
    kTwo
  };

  std::string_view file;  ///< Empty for one that is computed as a job loads.
  /// In shared memory, metrics and checkpoints. Empty if it is only read to make another.
  std::string_view name;
  Role role;
  std::string_view type;  ///< Of a value in the file, as "u32". Empty for the features' type.
  Extent rows;
  Extent columns = kOne;
  std::string_view loaded_type = type;

  std::vector<std::uint64_t> dimensions(const DatasetShape& shape) const {
    const auto [train, valid, test] = shape.splits;
    const std::array sizes{std::uint64_t{1},
                           shape.nodes,
                           shape.nodes + 1,
                           shape.edges,
                           shape.feature_dim,
                           shape.columns,
                           shape.classes,
                           train,
                           valid,
                           test,
                           shape.seeds(),
                           shape.listed_links[0],
                           shape.listed_links[1],
                           std::uint64_t{2}};
    if (columns == kOne) return {sizes.at(rows)};
    return {sizes.at(rows), sizes.at(columns)};
  }
  std::string_view stored_type(const DatasetShape& shape) const {
    return type.empty() ? name_of(shape.feature_type) : type;
  }
  std::uint64_t file_bytes(const DatasetShape& shape) const {
    if (type.empty()) return table_bytes(shape.feature_type, shape.nodes, shape.feature_dim);
    return bytes_in(type, shape);
  }
  std::uint64_t loaded_bytes(const DatasetShape& shape) const {
    return bytes_in(loaded_type, shape);
  }

 private:
  std::uint64_t bytes_in(std::string_view value, const DatasetShape& shape) const {
    const std::vector sizes = dimensions(shape);
    const std::uint64_t each = std::stoul(std::string(value.substr(1))) / 8;
    return capped_product({each, sizes[0], columns == kOne ? 1 : sizes[1]});
  }
};

namespace arrays {

using enum ArraySpec::Role;
using enum ArraySpec::Extent;

inline constexpr ArraySpec kOffsets{"indptr.bin", "offsets", kGraph, "u32",
                                    kNodesAndOne, kOne,      "u64"};
inline constexpr ArraySpec kWideOffsets{"indptr64.bin", "", kGraph, "u64", kNodesAndOne};
inline constexpr ArraySpec kNeighbors{"indices.bin", "neighbors", kGraph, "u32", kEdges};
inline constexpr ArraySpec kWeights{"edge_weight.bin", "weights", kGraph, "f32", kEdges};
inline constexpr ArraySpec kPrefixTable{"prob_prefix_table.bin", "", kGraph, "f32", kEdges};
inline constexpr ArraySpec kProbTable{"prob_table.bin", "", kGraph, "f32", kEdges};
inline constexpr ArraySpec kAliasTable{"alias_table.bin", "", kGraph, "u32", kEdges};
/// Each edge's row in its relation's table of edges.
inline constexpr ArraySpec kEdgeRows{"edge_rows.bin", "edge_rows", kGraph, "u32", kEdges};
/// The two nodes that each row of such a table joins.
inline constexpr ArraySpec kEdgeSources{"edge_sources.bin", "", kEnds, "u32", kNodes};
inline constexpr ArraySpec kEdgeTargets{"edge_targets.bin", "", kEnds, "u32", kNodes};
inline constexpr ArraySpec kEdgeTimes{"edge_times.bin", "edge_times", kGraph, "i64", kEdges};
/// Of a table's rows, or of a target's examples.
inline constexpr ArraySpec kRowTimes{"times.bin", "times", kTimes, "i64", kNodes};
/// The row that each example is about, where a target has times of its own.
inline constexpr ArraySpec kExampleRows{"example_rows.bin", "example_rows", kTimes, "u32", kNodes};
inline constexpr ArraySpec kNorms{"", "norms", kGraph, "f32", kNodes};
inline constexpr ArraySpec kLooplessNorms{"", "loopless_norms", kGraph, "f32", kNodes};
/// The source and the target of each link that the user holds out. They need not be edges.
inline constexpr ArraySpec kValidEdges{"valid_edges.bin", "", kGraph, "u32", kValidLinks, kTwo};
inline constexpr ArraySpec kTestEdges{"test_edges.bin", "", kGraph, "u32", kTestLinks, kTwo};
inline constexpr ArraySpec kFeatureTable{"feat.bin", "features", kFeatures,
                                         "",         kNodes,     kFeatureDim};
inline constexpr ArraySpec kColumnTable{"columns.bin", "", kFeatures, "f64", kNodes, kColumns};
inline constexpr ArraySpec kLabelTable{"label.bin", "labels", kLabels, "i64", kNodes, kOne, "i32"};
inline constexpr ArraySpec kTargets{"targets.bin", "targets", kLabels, "f32", kNodes, kClasses};
inline constexpr ArraySpec kTrainSet{kSplitFiles[kTrainSplit], "", kLabels, "u32", kTrain};
inline constexpr ArraySpec kValidSet{kSplitFiles[kValidSplit], "", kLabels, "u32", kValid};
inline constexpr ArraySpec kTestSet{kSplitFiles[kTestSplit], "", kLabels, "u32", kTest};
/// The splits' labelled nodes, one split after another. A job on links has its held-out edges here.
inline constexpr ArraySpec kSplitNodes{"", "splits", kLabels, "u32", kSeeds};

inline constexpr std::array kAll{
    &kOffsets,     &kWideOffsets, &kNeighbors,     &kWeights,     &kPrefixTable,
    &kProbTable,   &kAliasTable,  &kEdgeRows,      &kEdgeSources, &kEdgeTargets,
    &kEdgeTimes,   &kRowTimes,    &kExampleRows,   &kNorms,       &kFeatureTable,
    &kColumnTable, &kLabelTable,  &kTargets,       &kTrainSet,    &kValidSet,
    &kTestSet,     &kSplitNodes,  &kLooplessNorms, &kValidEdges,  &kTestEdges};
inline constexpr std::array kListedLinks{&kValidEdges, &kTestEdges};
inline constexpr std::array kSplitSets{&kTrainSet, &kValidSet, &kTestSet};

}  // namespace arrays

}  // namespace millrace
