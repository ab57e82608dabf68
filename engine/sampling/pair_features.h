#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <span>

#include "engine/dataset/held_out.h"
#include "engine/sampling/history.h"

namespace millrace {

/// A node that an undirected graph lacks, with its neighbours there, which rise.
struct Newcomer {
  NodeId node = 0;
  std::span<const NodeId> neighbors;
};

/// What a link's scorer knows of a pair, and a product of two embeddings cannot tell: the
/// neighbours that the two share, and with times their earlier contacts. The pair's own edge counts
/// in none. Models are trained on these values: never change one.
class PairFeatures {
 public:
  static std::uint32_t width(const Topology& topology);

  /// Any `newcomers` count as part of the graph, and must be ends of every pair.
  PairFeatures(const Topology& topology, const Graphs& graphs,
               std::span<const Newcomer> newcomers = {});

  /// Fills a row. Each end has its number in its own table. `now` is for a topology with times.
  /// The source's edge with `hidden` counts in none either. Returns their index of resource
  /// allocation.
  double write(Link pair, Time now, float* out, NodeId hidden = kNoNode);

 private:
  /// A node's edges from the pair's other kind of end, and to it.
  using Edges = std::array<PastEvents, 2>;

  Edges edges_of(NodeId node, bool is_target, Time horizon) const;
  void list_near(NodeId source, const Edges& edges, Time horizon);
  std::uint32_t most_edges() const;
  double write_shared(Link pair, NodeId hidden, const Edges& of_source, const Edges& of_target,
                      Time horizon, float* out);
  float* write_contacts(PastEvents of_one, NodeId other, PastEvents of_other, NodeId one, Time now,
                        float* out) const;

  std::optional<Timing> timing_;
  bool one_type_;
  bool undirected_;
  std::array<std::uint64_t, 2> rows_;  ///< Of the sources' table, and the targets'.
  std::span<const Newcomer> newcomers_;
  TimedRelation forward_;
  TimedRelation reverse_;  ///< Null if there is none.
  /// The latest source's neighbours, each with the last pair that shared it.
  boost::unordered_flat_map<NodeId, std::uint64_t> near_;
  std::pair<NodeId, Time> near_of_{kNoNode, 0};
  std::uint64_t pairs_ = 0;
};

}  // namespace millrace
