#pragma once

#include <chrono>
#include <cstdint>

#include "base/file.h"

namespace millrace {

/// What a coordinator lets its jobs do.
struct Policy {
  /// It serves one `millrace train`. The job names any paths, and is never queued again.
  bool is_private = false;
  Path data_root;
  std::uint64_t most_queued = 1;
  /// How long a node agent that has joined may lack a queued job's dataset, as before its mounts
  /// are up.
  std::chrono::seconds dataset_grace{};
  /// How long an agent that has jobs may be silent, and how long a job that was queued again waits
  /// for all its hosts before it goes on with fewer.
  std::chrono::seconds node_timeout{};
  /// How long a job that is cancelled or drained has to save its work.
  std::chrono::seconds stop_grace{};
  /// For a private one: the faults that its job had under the coordinators before it.
  std::uint64_t earlier_faults = 0;
};

}  // namespace millrace
