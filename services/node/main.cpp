#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <unistd.h>

#include <array>
#include <set>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "services/api/plain_text.h"
#include "services/node/node.h"
#include "services/program/service_flags.h"
#include "services/program/service_main.h"
#include "services/telemetry/logging.h"

namespace millrace {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 && name[0] != '\0' ? name.data() : "node";
}

void check_interface(const std::string& name) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_errno(Kind::kFailed, "list", "the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::set<std::string> names;
  for (const ifaddrs* each = first; each; each = each->ifa_next) {
    const int family = each->ifa_addr ? each->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET || family == AF_INET6) names.insert(each->ifa_name);
  }
  if (names.contains(name)) return;
  fail(Kind::kInvalid, "--collective-interface is {}, and those that have an address are: {}.",
       excerpt(name), fmt::join(names, ", "));
}

int run(int argc, char** argv) {
  CLI::App app("Runs a coordinator's jobs on this host.", "millrace-node");
  std::string coordinator;
  std::string data_root;
  std::string state = CoordinatorFlags::kDefaultState;
  app.add_option("--coordinator", coordinator, "The address that it serves on")
      ->type_name("HOST:PORT")
      ->required();
  app.add_option("--data-root", data_root,
                 "Jobs read only below this folder [the coordinator's path]")
      ->type_name("DIR");
  app.add_option("--state", state, "Running jobs write only below this folder")
      ->type_name("DIR")
      ->capture_default_str();
  NodeFlags flags;
  flags.add_to(app);
  SecurityFlags security;
  security.add_for_client(app);
  ServiceMain service;
  if (const auto status = service.start(app, argc, argv)) return *status;

  NodeOptions options;
  const Address address = parse_address(coordinator, "--coordinator");
  // A parent's token is the only one that counts, whatever else the environment names.
  const bool has_parent = service.ready_fd >= 0;
  options.coordinator =
      has_parent ? Endpoint{address, token_from_environment()} : security.client_endpoint(address);
  options.metrics_listen = parse_address(service.metrics_listen, "--metrics-listen");
  options.name = flags.name.empty() ? host_name() : flags.name;
  check_label("--node-name", options.name, 255);
  options.cores = flags.cores.value_or(available_cores());
  options.memory_limit = flags.memory_limit;
  options.on_joined = [&] { service.announce("joined"); };
  NodeSettings& settings = options.settings;
  settings.is_private = service.is_private;
  if (!flags.worker_ports.empty())
    settings.worker_ports = parse_port_range(flags.worker_ports, "--worker-metrics-ports");
  if (!flags.collective_interface.empty()) check_interface(flags.collective_interface);
  settings.collective_interface = flags.collective_interface;
  if (!data_root.empty()) settings.data_root = data_root_from(data_root);
  if (!settings.is_private) settings.state = state_folder_from(state);
  return run_node(options);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    return millrace::run(argc, argv);
  } catch (...) {
    return millrace::log_current_error();
  }
}
