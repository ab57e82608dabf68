#pragma once

#include <span>
#include <vector>

#include "engine/sampling/history.h"
#include "engine/sampling/pair_features.h"
#include "engine/sampling/sampler.h"

namespace millrace {

/// A link at a time. Each end has its number in its own table.
struct Event {
  Time time = 0;
  NodeId source = 0;
  NodeId target = 0;

  auto operator<=>(const Event&) const = default;
};

/// The links of one relation as examples, and the false pairs that they are told from.
struct Events {
  std::span<const Event> all;  ///< Rising.
  /// Of each node that is ever a target, the place of its first such event. They rise.
  std::span<const std::uint64_t> arrivals;
  bool one_type = true;
  TimedRelation outgoing = {};  ///< The reverse relation, if the model sees one.

  /// Lists a graph's edges in `out`, which has room for all, and returns those that it used. An
  /// `undirected` graph has each twice, and gives it once.
  static std::span<Event> list(const Graph& graph, bool undirected, std::span<Event> out);
  /// Likewise. `out` has room for each target.
  static std::span<std::uint64_t> find_arrivals(std::span<const Event> events,
                                                std::span<std::uint64_t> out);

  /// The event with a random target in place of its own, from those that have been one by then.
  /// No later event has a say. A target that is new would then always be a true one, so in training
  /// it is the source that changes. If that is new too, the pair stays, and the model learns no
  /// opinion of two strangers.
  Event corrupt(std::uint64_t place, bool trains, Random random) const;
};

/// Writes the batch of these pairs into `slot`. The first `events` are true, and each later one
/// shares an end with the one a multiple of that many before it.
void sample_events(Sampler& sampler, const BatchKey& key, std::span<const Event> pairs,
                   std::size_t events, bool one_type, std::span<std::byte> slot);

/// Gives the batch in `slot` the features of those pairs. Without times, theirs are not read.
void add_pair_features(const Topology& topology, const Graphs& graphs, std::span<const Event> pairs,
                       std::span<std::byte> slot, std::span<const Newcomer> newcomers = {});

}  // namespace millrace
