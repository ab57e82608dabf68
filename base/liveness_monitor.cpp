#include "base/liveness_monitor.h"

#include <fmt/format.h>

#include <csignal>

#include "base/host.h"

namespace millrace {

LivenessMonitor::LivenessMonitor(pid_t pid)
    : pid_(pid), earlier_kills_(out_of_memory_kills()), recent_kills_(earlier_kills_) {}

double LivenessMonitor::poll(bool reported) {
  // A victim is counted at once, and may then take seconds to give back its memory.
  constexpr double kSecondsBetweenCounts = 20;
  if (since_count_.seconds() > kSecondsBetweenCounts) {
    earlier_kills_ = std::exchange(recent_kills_, out_of_memory_kills());
    since_count_.lap();
  }
  if (reported) return silence_.poll(true);
  // Its CPU time and page faults are in there.
  const std::string now = read_system_file(fmt::format("/proc/{}/stat", pid_));
  return silence_.poll(now.empty() || std::exchange(statistics_, now) != now);
}

bool LivenessMonitor::stopped() const {
  const std::size_t name_end = statistics_.rfind(')');
  return name_end != std::string::npos && statistics_.compare(name_end, 3, ") T") == 0;
}

bool LivenessMonitor::killed_for_memory(const ExitStatus& status) const {
  return status.signal == SIGKILL && out_of_memory_kills() > earlier_kills_;
}

std::string LivenessMonitor::describe(const ExitStatus& status) const {
  return killed_for_memory(status) ? "was killed by the kernel, for lack of memory"
                                   : status.describe();
}

}  // namespace millrace
