#pragma once

#include <chrono>

#include <optional>

#include "base/file.h"
#include "services/rpc/address.h"

namespace millrace {

/// Where a node agent's jobs may read, write and listen.
struct NodeSettings {
  /// It serves one `millrace train`, whose job names any paths, and whose workers print to stderr.
  bool is_private = false;
  Path data_root;
  Path state;
  std::optional<PortRange> worker_ports;  ///< For the workers' metrics. Any free ones, if absent.
  std::string collective_interface;       ///< Empty if its trainers meet no other host's.
  std::chrono::seconds stop_grace{};      ///< The coordinator's --stop-seconds.
};

inline int port_count(const PortRange& ports) {
  return ports.last - ports.first + 1;
}

}  // namespace millrace
