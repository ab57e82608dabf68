#pragma once

#include <optional>
#include <string>

#include "base/child_process.h"
#include "base/error.h"
#include "services/common/address.h"

namespace millrace {

/// Where the services serve their metrics, as given on the command line. Empty means a free port.
struct ClusterOptions {
  std::string metrics_listen;
  std::string node_metrics_listen;
  std::string worker_metrics_ports;
};

/// A coordinator and a node that serve this process alone, and end with it. Their token is known
/// to nobody else, so other users of the host cannot run jobs through them.
class PrivateCluster {
 public:
  /// Returns once the coordinator is serving.
  explicit PrivateCluster(const ClusterOptions& options);

  /// Gives the node time to stop its job and save the model. Destruction alone kills both services,
  /// which loses nothing once the job has ended.
  void stop_node() noexcept;

  const Address& address() const { return address_; }
  const std::string& token() const { return token_; }

  /// Says which of the two has died, and how, if either has by `deadline`.
  std::optional<Error> death(Deadline deadline = {});

 private:
  std::string token_;
  Address address_;
  std::optional<ChildProcess> coordinator_;
  std::optional<ChildProcess> node_;
};

}  // namespace millrace
