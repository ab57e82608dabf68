#pragma once

#include "engine/sampling/hop.h"

namespace millrace {

/// PinSAGE's neighbourhoods (Ying et al. 2018): the other nodes that short random walks from the
/// destination visit most, scaled by their visits. Of equals, the one visited first wins.
///
/// On a relation between two types, a walk goes to and fro, and only its visits to sources count.
struct RandomWalks : SamplerType {
  static constexpr std::uint32_t room(const Hop& hop, Row row) {
    return row.degree == 0 ? 0 : hop.walks * hop.walk_length;
  }

  static constexpr void draw(const Hop& hop, Row row, Draws draws) {
    std::uint32_t seen = 0;
    for (std::uint32_t walk = 0; walk < hop.walks; ++walk) {
      Row here = row;
      for (std::uint32_t step = 0; step < hop.walk_length && here.degree > 0; ++step) {
        const Random random = hop.random.at(row.node).at(walk * hop.walk_length + step);
        const NodeId next = here.neighbors[random.below(here.degree)];
        if (hop.hides(here.node, next)) break;
        if (hop.crosses_types || next != row.node) seen = visit(draws, seen, next);
        if (random.at(0).bits32() < hop.stop_below) break;
        const NodeId onward = hop.crosses_types ? way_back(hop, next, random.at(1)) : next;
        if (onward == kNoNode) break;
        here = hop.row(onward);
      }
    }
    keep_most_visited(draws, seen, hop.fanout);
  }

 private:
  /// Any destination that `source` sends to, or kNoNode where the walk must end.
  static constexpr NodeId way_back(const Hop& hop, NodeId source, Random random) {
    if (!hop.back_offsets) return kNoNode;
    const EdgeOffset start = hop.back_offsets[source];
    const auto degree =
        static_cast<std::uint32_t>(hop.back_offsets[std::uint64_t{source} + 1] - start);
    if (degree == 0) return kNoNode;
    const NodeId node = hop.back_neighbors[start + random.below(degree)];
    return hop.hides(node, source) ? kNoNode : node;
  }

  /// Returns the nodes that have now been seen.
  static constexpr std::uint32_t visit(Draws draws, std::uint32_t seen, NodeId node) {
    for (std::uint32_t i = 0; i < seen; ++i) {
      if (draws.sources[i] != node) continue;
      draws.scales[i] += 1;
      return seen;
    }
    draws.sources[seen] = node;
    draws.scales[seen] = 1;
    return seen + 1;
  }

  static constexpr void keep_most_visited(Draws draws, std::uint32_t seen, std::uint32_t most) {
    for (std::uint32_t i = 1; i < seen; ++i) {
      const NodeId node = draws.sources[i];
      const float visits = draws.scales[i];
      std::uint32_t at = i;
      for (; at > 0 && draws.scales[at - 1] < visits; --at) {
        draws.sources[at] = draws.sources[at - 1];
        draws.scales[at] = draws.scales[at - 1];
      }
      draws.sources[at] = node;
      draws.scales[at] = visits;
    }
    for (std::uint32_t i = seen < most ? seen : most; i < draws.count; ++i)
      draws.sources[i] = kNoNode;
  }
};

inline constexpr RandomWalks kRandomWalks{
    {.name = "random_walk", .walks = true, .estimates_all = false}};

}  // namespace millrace
