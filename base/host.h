#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/file.h"

namespace millrace {

/// Memory that can be taken now without swapping or being killed.
struct MemoryBudget {
  std::uint64_t bytes = 0;
  std::string source;       ///< What sets it, to follow the amount: "free on this host".
  std::uint64_t limit = 0;  ///< What it is left of: the host's memory, or that cgroup's limit.

  /// This, or a job's --memory-limit if that is less.
  MemoryBudget within(std::optional<std::uint64_t> allowed) const {
    return allowed && *allowed < bytes ? MemoryBudget{*allowed, "allowed by --memory-limit"}
                                       : *this;
  }
};

/// The least of the host's available memory and the room under every enclosing cgroup's limit.
/// Page cache counts as free. /proc and /sys are looked up under `root`.
MemoryBudget available_memory(const Path& root = "/");

/// The cores that this process may use, by its affinity mask and its cgroups' CPU quotas.
int available_cores(const Path& root = "/");

/// How many processes the kernel has killed for lack of memory, in this process's cgroup or, if
/// that keeps no count, on the host.
std::uint64_t out_of_memory_kills(const Path& root = "/");

/// This process's resident memory.
struct ProcessMemory {
  std::uint64_t resident = 0;
  std::uint64_t own = 0;     ///< The part that is neither shared memory nor a mapped file.
  std::uint64_t shared = 0;  ///< The pages of shared segments that it has touched.
};

ProcessMemory process_memory();

}  // namespace millrace
