#pragma once

#include <cstdint>
#include <span>
#include <stop_token>

#include "engine/graph/graph.h"

namespace millrace {

/// Where a node stands in a graph whose edges' directions are ignored.
struct Side {
  /// Two colours that as many edges as possible run between. In a bipartite or nearly bipartite
  /// component they are its two kinds of node, and the commoner has 0. Elsewhere they mean nothing.
  std::uint32_t color : 1;
  /// The same for the nodes of a connected component. The small ones count as one.
  std::uint32_t component : 31;
};

/// What `find_sides` takes for each node while it runs.
constexpr std::uint64_t kSideFinderBytes = 10;

void find_sides(const Graph& graph, std::span<Side> sides, const std::stop_token& stop);

}  // namespace millrace
