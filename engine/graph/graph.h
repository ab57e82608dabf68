#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/graph/time.h"

namespace millrace {

using NodeId = std::uint32_t;
using EdgeOffset = std::uint64_t;

constexpr NodeId kNoNode = UINT32_MAX;

/// The same number for an edge and for its reverse.
constexpr std::uint64_t pair_key(NodeId a, NodeId b) {
  return a < b ? std::uint64_t{a} << 32 | b : std::uint64_t{b} << 32 | a;
}

/// A view of a graph, or of one relation, in CSC form: the nodes that send to v are
/// `neighbors[offsets[v]]` up to `neighbors[offsets[v + 1]]`. Offsets never fall, a row has fewer
/// than 2^32 entries, and every neighbour is a node. Parallel edges are legal.
struct Graph {
  std::span<const EdgeOffset> offsets;
  std::span<const NodeId> neighbors;
  /// For weighted sampling: the edges' weights as integers, summed from the start of each row.
  std::span<const std::uint32_t> weight_sums = {};
  /// One over the root of each node's degree. For GCN, that has exactly one self-loop.
  std::span<const float> norms = {};
  /// Where edges have features: each one's row in their table.
  std::span<const std::uint32_t> edge_rows = {};
  /// When each edge and its source came to exist. They rise in each row.
  std::span<const Time> times = {};

  std::uint64_t nodes() const { return offsets.size() - 1; }
};

/// One for each relation.
using Graphs = std::vector<Graph>;

}  // namespace millrace
