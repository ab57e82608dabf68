#include "base/error.h"
#include "services/common/service_main.h"
#include "services/node/node.h"

namespace millrace {
namespace {

int run(int argc, char** argv) {
  CLI::App app("Runs a coordinator's jobs on this host.", "millrace-node");
  std::string coordinator;
  std::string metrics_listen;
  std::string worker_ports;
  app.add_option("--coordinator", coordinator, "The coordinator's HOST:PORT")->required();
  app.add_option("--worker-metrics-ports", worker_ports,
                 "FIRST-LAST: ports for the workers' /metrics (default: any free ones)");
  if (const auto status = start_service(app, argc, argv, metrics_listen)) return *status;

  NodeOptions options;
  options.coordinator = parse_address(coordinator, "--coordinator");
  options.metrics_listen = parse_address(metrics_listen, "--metrics-listen");
  if (!worker_ports.empty()) {
    options.worker_ports = parse_port_range(worker_ports, "--worker-metrics-ports");
  }
  return run_node(options);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    return millrace::run(argc, argv);
  } catch (...) {
    return millrace::report_current_error();
  }
}
