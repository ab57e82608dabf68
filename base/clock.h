#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

namespace millrace {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  /// Returns the seconds so far and starts again.
  double lap() {
    const auto now = Clock::now();
    return std::chrono::duration<double>(now - std::exchange(start_, now)).count();
  }

 private:
  Clock::time_point start_ = Clock::now();
};

/// Measures how long something has shown no sign of life. Time in which the observer did not run
/// either, as under Ctrl-Z, hardly counts, so it must look at least twice a second.
class StallClock {
 public:
  /// Returns the seconds since the first look, or since the last at which `alive` was true.
  double poll(bool alive, Deadline now = Clock::now()) {
    constexpr double kLongestGap = 0.5;
    const std::chrono::duration<double> gap = now - last_look_.value_or(now);
    last_look_ = now;
    seconds_ = alive ? 0 : seconds_ + std::min(gap.count(), kLongestGap);
    return seconds_;
  }

 private:
  std::optional<Deadline> last_look_;
  double seconds_ = 0;
};

}  // namespace millrace
