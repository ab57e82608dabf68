#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shm/segment.h"

namespace millrace {

/// A forked copy of this process that runs `body`. Destroying it kills it.
class Fork {
 public:
  /// The child exits with 0, or with the status of what `body` throws.
  explicit Fork(const std::function<void()>& body);
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;
  ~Fork() { kill(); }

  /// Reaps the child if it has ended, without waiting.
  bool ended();

  /// Waits for the child. Returns whether it exited with 0.
  bool succeeded();

  /// Sends SIGKILL and reaps the child.
  void kill();

 private:
  bool reap(int options);

  pid_t parent_;
  pid_t pid_;
  std::optional<int> status_;
};

/// Zeroed memory that later forks share with this process.
Mapping shared_memory(std::uint64_t bytes);

/// Does the coordinator's part in a rendezvous, for forked ranks.
class ForkRendezvous {
 public:
  explicit ForkRendezvous(int size);

  /// Call this in the child. It also gives the child a trainer's environment.
  std::function<std::vector<std::string>(const std::string&)> join(int rank) const;

 private:
  Mapping memory_;
};

}  // namespace millrace
