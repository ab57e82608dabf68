#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "services/node/node_settings.h"
#include "services/rpc/endpoint.h"

namespace millrace {

struct NodeOptions {
  Endpoint coordinator;
  Address metrics_listen;
  std::string name;
  int cores = 1;
  std::optional<std::uint64_t> memory_limit;
  NodeSettings settings;  ///< With an empty data root, the coordinator's is taken.
  std::function<void()> on_joined;
};

/// Joins the coordinator and runs its jobs, until a signal says to stop. If the coordinator is
/// lost, the node agent has its jobs checkpoint and stop, and joins again, or ends if it is
/// private. Returns the exit status, and throws if the coordinator turns it away. Call it from the
/// main thread, before any other has started.
int run_node(const NodeOptions& options);

}  // namespace millrace
