#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/sampling/batch.h"
#include "engine/sampling/events.h"

namespace millrace {

/// The graph that a model's features of pairs are read from. Each end of a pair has its number in
/// its own table.
struct ScorerGraph {
  Topology topology;
  Graphs graphs;
  std::span<const Newcomer> newcomers = {};

  /// Gives the batch in `slot` the features of those pairs, which with times are at `now`.
  void add_features(std::span<const Link> pairs, Time now, std::span<std::byte> slot) const {
    std::vector<Event> events;
    events.reserve(pairs.size());
    for (const auto [source, target] : pairs) events.push_back({now, source, target});
    add_pair_features(topology, graphs, events, slot, newcomers);
  }

  /// What `scorer` gives the pairs, in batches of up to `most` of them. Its model has so many
  /// `tables`.
  std::vector<float> score(
      std::span<const Link> pairs, Time now, std::size_t most, std::size_t tables,
      std::span<std::byte> slot,
      const std::function<std::span<const float>(const Batch&)>& scorer) const {
    std::vector<float> scores;
    scores.reserve(pairs.size());
    while (scores.size() < pairs.size()) {
      BatchWriter(slot, {}).add_layer({}, std::vector<std::uint32_t>(tables));
      add_features(pairs.subspan(scores.size(), std::min(most, pairs.size() - scores.size())), now,
                   slot);
      std::ranges::copy(scorer(read_batch(slot)), std::back_inserter(scores));
    }
    return scores;
  }
};

}  // namespace millrace
