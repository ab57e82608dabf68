#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/clock.h"

namespace millrace {

/// The jobs that a full disk has sent back to the queue. What such a job needs is not known, so it
/// tries again once space has been freed. It also does after a pause that doubles each time, since
/// a quota that is raised frees none.
class DiskWaits {
 public:
  /// By the place's name: a node agent's, or "" for the coordinator.
  using FreeBytes = std::map<std::string, std::uint64_t>;

  void begin(const std::string& id, std::string cause, FreeBytes free, Deadline now = Clock::now());

  /// What the job waits for, in words that follow "waiting for". Nothing if it may start.
  std::optional<std::string> lacking(const std::string& id, const FreeBytes& free,
                                     Deadline now = Clock::now());

  void forget(const std::string& id) { waits_.erase(id); }

 private:
  struct Wait {
    std::string cause;
    FreeBytes least;
    std::chrono::seconds pause{30};
    Deadline until;
  };

  std::map<std::string, Wait> waits_;
};

}  // namespace millrace
