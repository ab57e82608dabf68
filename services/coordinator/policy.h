#pragma once

#include <chrono>
#include <cstdint>

#include "base/file.h"

namespace millrace {

/// What a coordinator lets its jobs do.
struct Policy {
  /// It serves one `millrace train`. The job names any paths, and never waits or starts over.
  bool is_private = false;
  Path data_root;
  std::uint64_t most_queued = 1;
  /// How long a node that has joined may lack a queued job's dataset, as before its mounts are up.
  std::chrono::seconds dataset_grace{};
};

}  // namespace millrace
