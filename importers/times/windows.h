#pragma once

#include <string>
#include <vector>

#include "importers/times/dataset_times.h"
#include "importers/writers/time_splits.h"

namespace millrace::importers {

/// When a target that is made from events has examples, and for which nodes.
struct Windows {
  std::vector<Time> times;  ///< Rising. A label is made of the events in (time, time + within].
  Time within = 0;
  /// A node has an example if it had an event in (time - active, time]. Unset if every node has
  /// one.
  std::optional<Time> active;
  std::string text;  ///< The rules, as sentences.
};

/// Chooses the times so that no window passes the end of its period or of the `events`, and sets
/// the starts that `periods` lacks.
Windows plan_windows(const Forecast& forecast, const ImportOptions& options, TimeRange events,
                     Periods& periods, const Work& work);

}  // namespace millrace::importers
