#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "engine/dataset/dataset.h"
#include "engine/dataset/shape.h"
#include "engine/graph/graph.h"

namespace millrace {

/// An edge with its direction.
struct Link {
  NodeId source = 0;
  NodeId target = 0;

  Link reversed() const { return {target, source}; }
  auto operator<=>(const Link&) const = default;
};

/// The validation edges and the test edges, each rising. Two nodes are joined by at most one.
using HeldOut = std::array<std::vector<Link>, 2>;

/// Gives each node a key that depends only on its original id.
void load_node_keys(const Dataset& dataset, std::span<std::uint32_t> keys,
                    const std::stop_token& stop);

/// A graph whose edges are to be held out. `weights` and `edge_rows` may be empty.
struct OwnGraph {
  std::span<EdgeOffset> offsets;
  std::span<NodeId> neighbors;
  std::span<float> weights = {};
  std::span<std::uint32_t> edge_rows = {};
  // Between two types, what `keys` and links add to the number of a source and of a target.
  NodeId source_shift = 0;
  NodeId target_shift = 0;
};

/// The links that a model has trained on, by their ends' keys, as a Bloom filter. It takes about
/// one other link in a hundred for one of them, which then is only kept out of a test.
struct TrainedLinks {
  std::vector<std::uint64_t> words = {};  ///< Empty for none.

  /// Adds those of a graph whose targets have `shift` added to their numbers.
  void add(const Graph& graph, NodeId shift, std::span<const std::uint32_t> keys);
  /// For a `pair_key` of two keys.
  bool contains(std::uint64_t key) const;
};

/// The links that the dataset lists for validation and for the test, with `shift` added to their
/// targets. A pair that is in both is for the test. Refuses a number that is no node.
HeldOut load_listed_links(const Dataset& relation, NodeId shift);

/// Takes the edges after `training_end` out of a graph whose rows rise by their `times`, in place.
/// Returns the pairs that first meet after it, by whether that is after `validation_end` too.
HeldOut hold_out_later(std::span<const Time> times, Time training_end, Time validation_end,
                       const OwnGraph& graph, const std::stop_token& stop);

/// What no draw decides.
struct SettledLinks {
  std::vector<std::uint64_t> listed = {};  ///< Rising `pair_key`s. They leave the graph.
  TrainedLinks trained = {};               ///< They stay in it.
};

/// Takes those shares of the edges out of a graph, in place. The seed and the `keys` of its two
/// ends decide an edge's split, so its reverse and its copies go with it, in any graph that has it.
/// Self-loops stay. `neighbors` then ends at `offsets.back()`, and each row rises.
///
/// Without `keys`, as in revision 1, the nodes' numbers decide, rows keep their order, and a
/// held-out edge starts at its lower end.
HeldOut hold_out_edges(const Shares& shares, std::uint64_t seed,
                       std::span<const std::uint32_t> keys, const OwnGraph& graph,
                       const std::stop_token& stop, const SettledLinks& settled = {});

}  // namespace millrace
