#pragma once

// Statistics of a file of times. Each reads it through, in little memory.

#include <functional>

#include "engine/dataset/dataset.h"

namespace millrace {

void for_each_time(const InputFile& times,
                   const std::function<void(std::uint64_t first, std::span<const Time>)>& visit);

/// Some of a file's times.
struct Period {
  std::uint64_t count = 0;
  Time first = kLatestTime;
  Time last = kAlways;
  bool has_hours = false;  ///< They are not all at one time of day.

  void add(Time time);
  /// As Timing::cycles.
  std::uint8_t cycles(TimeUnit unit) const;
};

/// Those up to `end`.
Period period_until(const InputFile& times, Time end);

/// Those of a target's training examples.
Period training_period(const Dataset& target);

/// The time that has so many before it, in their rising order. The file must have more than that.
Time nth_time(const InputFile& times, std::uint64_t rank);

}  // namespace millrace
