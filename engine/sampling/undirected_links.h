#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/dataset/held_out.h"
#include "engine/graph/graph.h"

namespace millrace {

/// A relation's links without their directions, copies and self-loops. Nodes are numbered as in
/// pairs, and each one's neighbours rise.
class UndirectedLinks {
 public:
  /// Of the edges up to `horizon`. `shift` is as Topology::link_shift.
  UndirectedLinks(const Graph& links, NodeId shift, Time horizon = kLatestTime);

  /// The most that it takes while it is built.
  static constexpr std::uint64_t bytes_needed(std::uint64_t nodes, std::uint64_t edges) {
    return 2 * edges * sizeof(NodeId) + nodes * (2 * sizeof(EdgeOffset) + sizeof(std::uint32_t));
  }

  Graph graph() const { return {offsets_, neighbors_}; }
  std::uint64_t nodes() const { return offsets_.size() - 1; }
  /// The first of the targets. It is 0 for links within one type.
  NodeId shift() const { return shift_; }
  /// Whether every link was stored in both directions.
  bool was_undirected() const { return was_undirected_; }
  /// For each target, counted from 0, the nodes that had an edge to it.
  std::span<const std::uint32_t> popularity() const { return popularity_; }

  std::span<const NodeId> of(NodeId node) const {
    return std::span(neighbors_).first(offsets_[node + std::size_t{1}]).subspan(offsets_[node]);
  }
  /// Whether the pair is no new link: its ends are joined, or are one node.
  bool knows(Link pair) const {
    return pair.source == pair.target || std::ranges::binary_search(of(pair.source), pair.target);
  }

 private:
  NodeId shift_;
  std::vector<EdgeOffset> offsets_;
  std::vector<NodeId> neighbors_;
  std::vector<std::uint32_t> popularity_;
  bool was_undirected_ = true;
};

}  // namespace millrace
