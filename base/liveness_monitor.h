#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/child_process.h"
#include "base/clock.h"

namespace millrace {

/// What the kernel tells of one child: whether it runs at all, and what killed it.
class LivenessMonitor {
 public:
  explicit LivenessMonitor(pid_t pid);

  /// Returns the seconds for which it has neither run nor `reported`. Call it as often as a
  /// StallClock needs.
  double poll(bool reported);

  /// Whether it was stopped, as by SIGSTOP, at the last poll without a report.
  bool stopped() const;

  bool killed_for_memory(const ExitStatus& status) const;

  /// As ExitStatus::describe, but for that case.
  std::string describe(const ExitStatus& status) const;

 private:
  pid_t pid_;
  std::string statistics_;
  StallClock silence_;
  /// The kernel's count of such kills, from when the child was last seen to be well.
  std::uint64_t earlier_kills_;
  std::uint64_t recent_kills_;
  Stopwatch since_count_;
};

}  // namespace millrace
