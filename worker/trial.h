#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/clock.h"

namespace millrace {

/// The median seconds of `run(i)`, after two calls to warm up: of twelve, or of as few as three if
/// they take over a second.
template <class Run>
double median_seconds(const Run& run) {
  constexpr std::uint64_t kWarmUp = 2;
  for (std::uint64_t i = 0; i < kWarmUp; ++i) run(i);
  const Stopwatch whole;
  std::vector<double> times;
  while (times.size() < 3 || (times.size() < 12 && whole.seconds() < 1)) {
    const Stopwatch watch;
    run(kWarmUp + times.size());
    times.push_back(watch.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace millrace
