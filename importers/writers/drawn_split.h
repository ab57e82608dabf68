#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/dataset/labels.h"
#include "engine/dataset/shape.h"
#include "importers/nodes/node_ids.h"

namespace millrace::importers {

/// Beside the three values of Split, for a node that is in none.
constexpr std::uint8_t kNoSplit = 3;

/// Gives each labelled node a split by a hash of its own id and the seed, so that it keeps its side
/// when other nodes come or go. Without `labels`, every node gets one.
///
/// A split that then lacks a class takes the one node of it whose hash is nearest, from where that
/// class has another or from no split. Training is served first. A split that is still empty takes
/// the nearest node of any class in the same way.
std::vector<std::uint8_t> draw_splits(const NodeIds& ids, std::span<const Label> labels,
                                      const Shares& shares, std::uint64_t seed);

/// The rows of a table of edges, by the files in its folder and the ids of the nodes in them.
struct EdgeRows {
  Path folder;
  const NodeIds* sources = nullptr;
  const NodeIds* targets = nullptr;
  bool undirected = false;
};

/// Gives each labelled edge a split by a hash of its ends' ids. All edges between two nodes so
/// share a split, and no test edge has a copy or a mirror in training.
std::vector<std::uint8_t> draw_edge_splits(const EdgeRows& edges, std::span<const Label> labels,
                                           const Shares& shares, std::uint64_t seed);

}  // namespace millrace::importers
