#pragma once

#include <optional>

#include "services/common/address.h"

namespace millrace {

struct NodeOptions {
  Address coordinator;
  Address metrics_listen;
  std::optional<PortRange> worker_ports;  ///< For the workers' metrics. Any free ones, if absent.
};

/// Joins the coordinator and runs its jobs, until a signal says to stop or the coordinator is lost.
/// Either ends the running job first. Returns the exit status.
/// Call it from the main thread, before any other has started.
int run_node(const NodeOptions& options);

}  // namespace millrace
