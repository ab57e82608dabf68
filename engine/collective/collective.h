#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/child_process.h"

namespace millrace {

/// How one member finds the others, and learns that it should stop waiting for them.
struct Group {
  int rank = 0;
  int size = 1;
  /// Gives this rank's bytes and waits for every rank's, in rank order.
  std::function<std::vector<std::string>(const std::string&)> allgather;
  /// Polled during every wait. Whoever watches the members makes it true when one dies.
  std::function<bool()> abandoned;
  std::chrono::milliseconds timeout = std::chrono::minutes(30);
};

/// Synchronous sums across a job's trainers, through UCC. Every rank gets the same bits, and the
/// same bits on every run. A group of one does nothing.
///
/// Waits throw Error{Kind::kCancelled} once the group is abandoned, and Error{Kind::kTimeout} after
/// its timeout. The collective cannot be used after either.
class Collective {
 public:
  explicit Collective(Group group);
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;

  /// Without `leave`, UCC's resources stay until the process ends: releasing them would wait for
  /// ranks that may be dead.
  ~Collective();

  void sum(std::span<float> values);
  void sum(std::span<double> values);

  /// Releases everything, together with the other ranks.
  void leave();

 private:
  class Team;
  std::unique_ptr<Team> team_;
};

/// What a member's process must be started with, since UCX reads some of it as it is loaded.
inline Environment collective_environment() {
  return {
      // System V segments need neither a socket nor room in /dev/shm.
      {"UCX_TLS", "sysv,self"},
      {"UCC_CLS", "basic"},
      {"UCC_CL_BASIC_TLS", "ucp"},
      // Each value is summed by one rank and copied to the rest, so replicas cannot drift apart.
      {"UCC_TL_UCP_TUNE", "allreduce:0-inf:@sra_knomial"},
      // Leave signals and the allocator alone.
      {"UCX_ERROR_SIGNALS", ""},
      {"UCX_DEBUG_SIGNO", "0"},
      {"UCX_MEM_EVENTS", "no"},
      {"UCX_VFS_ENABLE", "no"},
      {"UCX_WARN_UNUSED_ENV_VARS", "no"},
  };
}

}  // namespace millrace
