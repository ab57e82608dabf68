#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "cli/service_process.h"
#include "services/rpc/endpoint.h"

namespace millrace {

/// Where the services serve their metrics, as given on the command line. Empty means a free port.
struct ClusterOptions {
  std::string metrics_listen;
  std::string node_metrics_listen;
  std::string worker_metrics_ports;
};

/// A coordinator and a node agent that serve this process alone, and end with it. Their token is
/// known to nobody else, so other users of the host cannot run jobs through them.
class PrivateCluster {
 public:
  /// Returns once the agent has joined the coordinator. `earlier_faults` count for its job.
  void start(const ClusterOptions& options, std::uint64_t earlier_faults = 0);

  /// Gives the agent time to stop its job and save the model. Destruction alone kills both
  /// services, which loses nothing once the job has ended.
  void stop_node() noexcept;

  const Endpoint& endpoint() const { return endpoint_; }

  /// Says which of the two has died, and how, if either has by `deadline`.
  std::optional<Error> death(Deadline deadline = {});

  bool was_killed() { return coordinator_.was_killed() || node_.was_killed(); }

 private:
  Endpoint endpoint_;
  ServiceProcess coordinator_{"coordinator"};
  ServiceProcess node_{"node"};
};

}  // namespace millrace
