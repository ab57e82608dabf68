#pragma once

#include <chrono>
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

}  // namespace millrace
