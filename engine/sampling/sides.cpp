#include "engine/sampling/sides.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "engine/random.h"

namespace millrace {
namespace {

/// A component with fewer nodes has too few pairs to draw from.
constexpr std::uint32_t kSmallComponent = 64;
constexpr std::uint64_t kMostRecolorings = 32;
constexpr std::uint32_t kComponentMask = UINT32_MAX >> 1;

/// Union-find in which each node knows whether its colour is its parent's.
class UnionFind {
 public:
  explicit UnionFind(std::uint64_t nodes) : parents_(nodes), differs_(nodes) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  /// The lowest node of its tree, and whether that has the other colour.
  std::pair<NodeId, bool> root_of(NodeId node) {
    bool differs = false;
    for (; parents_[node] != node; node = parents_[node]) {
      const NodeId parent = parents_[node];
      differs_[node] = differs_[node] != differs_[parent];
      parents_[node] = parents_[parent];
      differs = differs != differs_[node];
    }
    return {node, differs};
  }

  /// Gives the two opposite colours, unless they are in one tree already.
  void join(NodeId a, NodeId b) {
    const auto [one, a_differs] = root_of(a);
    const auto [other, b_differs] = root_of(b);
    if (one == other) return;
    parents_[std::max(one, other)] = std::min(one, other);
    differs_[std::max(one, other)] = a_differs == b_differs;
  }

 private:
  std::vector<NodeId> parents_;
  std::vector<bool> differs_;
};

std::span<const NodeId> sources_of(const Graph& graph, NodeId node) {
  return graph.neighbors.subspan(graph.offsets[node],
                                 graph.offsets[node + std::size_t{1}] - graph.offsets[node]);
}

/// Breadth first, so that paths are short and few of them cross a stray edge.
UnionFind spanning_forest(const Graph& graph, const std::stop_token& stop) {
  UnionFind forest(graph.nodes());
  std::vector<bool> seen(graph.nodes());
  std::vector<NodeId> queue;
  queue.reserve(graph.nodes());
  const auto visit = [&](NodeId node) {
    if (!seen[node]) queue.push_back(node);
    seen[node] = true;
  };
  std::size_t next = 0;
  for (NodeId start = 0; start < graph.nodes(); ++start) {
    for (visit(start); next < queue.size(); ++next) {
      check_stop(stop);
      for (const NodeId source : sources_of(graph, queue[next])) {
        forest.join(source, queue[next]);
        visit(source);
      }
    }
  }
  return forest;
}

/// Flips the nodes that have the colour of most of their neighbours. A round flips only half of
/// them, or neighbours would swap colours for ever.
void recolor(const Graph& graph, std::span<Side> sides, const std::stop_token& stop) {
  std::vector<std::int32_t> alike;
  for (std::uint64_t round = 0; round < kMostRecolorings; ++round) {
    alike.assign(sides.size(), 0);
    for (NodeId node = 0; node < sides.size(); ++node) {
      check_stop(stop);
      for (const NodeId source : sources_of(graph, node)) {
        if (source == node) continue;
        const int vote = sides[source].color == sides[node].color ? 1 : -1;
        alike[source] += vote;
        alike[node] += vote;
      }
    }
    const Random random = Random(0, Purpose::kNegatives).at(round);
    std::uint64_t misfits = 0;
    for (NodeId node = 0; node < sides.size(); ++node) {
      if (alike[node] <= 0) continue;
      ++misfits;
      sides[node].color ^= random.at(node).below(2);
    }
    if (misfits <= sides.size() / 1000) return;
  }
}

}  // namespace

void find_sides(const Graph& graph, std::span<Side> sides, const std::stop_token& stop) {
  {
    UnionFind forest = spanning_forest(graph, stop);
    for (NodeId node = 0; node < sides.size(); ++node) {
      const auto [root, differs] = forest.root_of(node);
      sides[node] = {differs ? 1U : 0U, root & kComponentMask};
    }
  }
  recolor(graph, sides, stop);
  std::vector<std::array<std::uint32_t, 2>> counts(sides.size());
  for (const Side side : sides) ++counts[side.component].at(side.color);
  for (Side& side : sides) {
    const auto [zeros, ones] = counts[side.component];
    if (ones > zeros) side.color ^= 1U;
    if (zeros + ones < kSmallComponent) side.component = kComponentMask;
  }
}

}  // namespace millrace
