#include "cli/private_cluster.h"

#include <thread>

#include "services/api/job_state.h"

namespace millrace {

void PrivateCluster::start(const ClusterOptions& options, std::uint64_t earlier_faults) {
  endpoint_.token = random_hex(32);
  const auto [metrics, node_metrics] =
      metrics_addresses(options.metrics_listen, options.node_metrics_listen);
  const Environment secret{{kTokenVariable, endpoint_.token}};
  const auto arguments = [](const Address& metrics_listen, const std::string& address) {
    return std::vector<std::string>{"--private", "--log-level=error",
                                    "--metrics-listen=" + metrics_listen.text(), address};
  };
  if (!options.worker_metrics_ports.empty())
    parse_port_range(options.worker_metrics_ports, "--worker-metrics-ports");
  std::vector<std::string> coordinator = arguments(metrics, "--listen=127.0.0.1:0");
  coordinator.push_back(fmt::format("--earlier-faults={}", earlier_faults));
  const std::string address = coordinator_.start(coordinator, secret);
  endpoint_.address = parse_address(address, "the coordinator's address");
  std::vector<std::string> node = arguments(node_metrics, "--coordinator=" + address);
  if (!options.worker_metrics_ports.empty())
    node.push_back("--worker-metrics-ports=" + options.worker_metrics_ports);
  node_.start(node, secret);
}

void PrivateCluster::stop_node() noexcept {
  node_.stop(kGraceAfterFailure + std::chrono::seconds(1));
}

std::optional<Error> PrivateCluster::death(Deadline deadline) {
  while (true) {
    // A node agent exits with status 1 when it loses its coordinator, and then the coordinator's
    // end is the error to report.
    if (auto death = coordinator_.death()) return death;
    const bool orphaned = node_.status().value_or(ExitStatus{}).code == 1;
    const bool out_of_time = Clock::now() >= deadline;
    if (auto death = node_.death(); out_of_time || (death && !orphaned)) return death;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace millrace
