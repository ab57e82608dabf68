#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/dataset/dataset.h"
#include "engine/dataset/labels.h"
#include "engine/graph/graph.h"

namespace millrace {

// Each function reads into the caller's memory and checks every value on the way. A wrong value
// throws Error{Kind::kInvalid} with its position and the likely cause.

/// `out` has one entry more than there are nodes.
void load_offsets(const Dataset& dataset, std::span<EdgeOffset> out, const std::stop_token& stop);

/// `out` has an entry for each edge, or none if the file is only to be checked.
void load_neighbors(const Dataset& dataset, std::span<NodeId> out, const std::stop_token& stop);

/// The same, for a relation that has a table of edges.
void load_edge_rows(const Dataset& dataset, std::span<std::uint32_t> out,
                    const std::stop_token& stop);

/// Those of a target with times of its own.
void load_example_rows(const Dataset& dataset, std::span<NodeId> out, const std::stop_token& stop);

/// Some of a file of times.
void read_times(const InputFile& file, std::uint64_t first, std::span<Time> out);

/// For a relation with these `offsets`. They must rise in each row.
void load_edge_times(const Dataset& dataset, std::span<const EdgeOffset> offsets,
                     std::span<Time> out, const std::stop_token& stop);

struct LoadedSplits {
  SplitSizes sizes{};
  std::vector<std::string> warnings;
};

/// Writes the labelled nodes of each split to `out`, one split after another. `out` has room for
/// `dataset.shape.seeds()`. Refuses a dataset with nothing to train on.
LoadedSplits load_splits(const Dataset& dataset, std::span<const Label> labels,
                         std::span<NodeId> out, const std::stop_token& stop);

/// Refuses a dataset whose training split is empty.
void require_training_nodes(const Dataset& dataset);

/// Raises the shape's `repeated_edges` and `repeated_degree` to those of the dataset's splits along
/// `relation`. Faulty ids are left for loading to find.
void count_repeats(const Dataset& dataset, const Dataset& relation, DatasetShape& shape);

}  // namespace millrace
