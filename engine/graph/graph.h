#pragma once

#include <cstdint>
#include <span>

namespace millrace {

using NodeId = std::uint32_t;
using EdgeOffset = std::uint64_t;

/// A view of a graph in CSC form: the nodes that send to v are `neighbors[offsets[v]]` up to
/// `neighbors[offsets[v + 1]]`. Offsets never fall, a row has fewer than 2^32 entries, and every
/// neighbour is a node. Parallel edges are legal.
struct Graph {
  std::span<const EdgeOffset> offsets;
  std::span<const NodeId> neighbors;

  std::uint64_t nodes() const { return offsets.size() - 1; }
};

}  // namespace millrace
