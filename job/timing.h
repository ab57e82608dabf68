#pragma once

#include "engine/dataset/dataset.h"
#include "job/config.h"

namespace millrace {

/// The default shares of the events that train, validate and test a model of links.
constexpr Shares kTimedEdgeSplit{0.7, 0.15, 0.15};

struct JobTiming {
  Timing timing;
  /// For links, the edges of each period. An undirected event counts twice.
  SplitSizes events{};
};

/// The periods of a job on the events of that relation, or on that target. Refuses periods that
/// leave nothing to train on. It reads the times, and remembers its latest answers.
JobTiming link_timing(const JobConfig& config, const Dataset& dataset, std::size_t relation);
JobTiming target_timing(const Dataset& dataset, std::size_t target);

/// Whether a job on that relation can take a --snapshot: only it and its reverse have times.
bool has_all_the_times(const Dataset& dataset, std::uint32_t relation);
/// The share of a relation's first events, up to `end`, whose two nodes had met before.
double share_of_repeats(const Dataset& relation, Time end);

/// Refuses options that would show an example its future, or that need times which the job lacks.
void check_timed_options(const JobConfig& config, const Topology& topology);

}  // namespace millrace
