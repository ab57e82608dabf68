#include "engine/collective/collective.h"

#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {

/// Has a deadline of its own, because neither library's fires when a peer has died. It spins
/// through a short wait, then sleeps so that a slower peer can have the core.
void Collective::await(const std::function<bool()>& done, std::string_view action) {
  const double limit = std::chrono::duration<double>(group_.timeout).count();
  StallClock clock;
  while (!done() || !trusts_sums()) {
    const double waited = clock.poll(false);
    if (group_.abandoned()) fail(Kind::kCancelled, "the job was stopped");
    if (waited > limit) {
      fail(Kind::kTimeout, "could not {} in {}: {} is stuck.", action, human_seconds(limit),
           group_.size > 1 ? "another trainer" : "the GPU");
    }
    attend(action);
    if (waited < 1e-3) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

Environment collective_environment(const std::string& interface) {
  Environment environment{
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
      // NCCL's sockets stay on loopback, and it opens none for its monitoring service.
      {"NCCL_SOCKET_IFNAME", "=lo"},
      {"NCCL_NET", "Socket"},
      {"NCCL_RAS_ENABLE", "0"},
      // Summing in the NVSwitch gains little on a gradient this small, and fails on some hosts.
      {"NCCL_NVLS_ENABLE", "0"},
      // Take every buffer at the start, before the feature cache takes what is left.
      {"NCCL_RUNTIME_CONNECT", "0"},
  };
  if (interface.empty()) return environment;
  environment["UCX_TLS"] = "tcp,sysv,self";
  environment["UCX_NET_DEVICES"] = interface;
  environment["NCCL_SOCKET_IFNAME"] = "=" + interface;
  environment.erase("NCCL_NET");  // So that it takes InfiniBand where there is one.
  return environment;
}

}  // namespace millrace
