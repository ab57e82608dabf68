#include "services/coordinator/disk_waits.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace millrace {

void DiskWaits::begin(const std::string& id, std::string cause, FreeBytes free, Deadline now) {
  constexpr std::chrono::seconds kLongestPause{3600};
  Wait& wait = waits_[id];
  wait.cause = std::move(cause);
  wait.least = std::move(free);
  wait.pause = std::min(2 * wait.pause, kLongestPause);
  wait.until = now + wait.pause;
}

std::optional<std::string> DiskWaits::lacking(const std::string& id, const FreeBytes& free,
                                              Deadline now) {
  const auto found = waits_.find(id);
  if (found == waits_.end()) return std::nullopt;
  Wait& wait = found->second;
  for (const auto& [place, bytes] : free) {
    std::uint64_t& least = wait.least.try_emplace(place, bytes).first->second;
    least = std::min(least, bytes);
    if (bytes >= least + 64 * kKiB) wait.until = now;
  }
  if (now >= wait.until) return std::nullopt;
  return "room on a disk: " + wait.cause.substr(0, wait.cause.find('\n'));
}

}  // namespace millrace
