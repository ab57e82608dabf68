#include "cli/private_cluster.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "services/common/patience.h"
#include "services/common/rpc.h"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds kPatienceToStart{30'000};

std::optional<Error> death_of(std::optional<ChildProcess>& child, std::string_view name) {
  if (!child) return std::nullopt;
  const std::optional<ExitStatus> status = child->wait();
  if (!status) return std::nullopt;
  // It has printed why.
  if (status->code == exit_status(Kind::kInvalid)) {
    return Error(Kind::kInvalid, fmt::format("the {} could not start.", name));
  }
  return Error(Kind::kFailed, fmt::format("the {} (pid {}) {}.", name, child->pid(),
                                          status->ok() ? "was told to stop" : status->describe()));
}

Address listen_address(const std::string& given, std::string_view flag, const Address& otherwise) {
  return given.empty() ? otherwise : parse_address(given, flag);
}

}  // namespace

PrivateCluster::PrivateCluster(const ClusterOptions& options) : token_(random_hex(32)) {
  const Address metrics = listen_address(options.metrics_listen, "--metrics-listen", {});
  const Address node_metrics =
      listen_address(options.node_metrics_listen, "--node-metrics-listen", {metrics.host, 0});
  const auto command = [&](const std::string& program, const Address& metrics_listen) {
    return Command{.program = sibling_program(program),
                   .arguments = {"--log-level", "error", "--metrics-listen", metrics_listen.text()},
                   .environment = {{kTokenVariable, token_}},
                   .inherited = {}};
  };
  Command node = command("millrace-node", node_metrics);
  if (!options.worker_metrics_ports.empty()) {
    parse_port_range(options.worker_metrics_ports, "--worker-metrics-ports");
    node.arguments.push_back("--worker-metrics-ports=" + options.worker_metrics_ports);
  }

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno(Kind::kFailed, "create", "a pipe");
  const UniqueFd ready(ends[0]);
  {
    const UniqueFd their_end(ends[1]);
    Command coordinator = command("millrace-coordinator", metrics);
    coordinator.arguments.push_back(fmt::format("--ready-fd={}", their_end.get()));
    coordinator.inherited = {their_end.get()};
    coordinator_.emplace(coordinator);
  }
  pollfd readable{.fd = ready.get(), .events = POLLIN, .revents = 0};
  std::array<char, 256> text{};
  if (poll(&readable, 1, static_cast<int>(kPatienceToStart.count())) != 1 ||
      read(ready.get(), text.data(), text.size() - 1) <= 0) {
    throw death(Clock::now() + std::chrono::seconds(1))
        .value_or(Error(Kind::kTimeout, "the coordinator did not start in time."));
  }
  address_ = parse_address(text.data(), "the coordinator's address");
  node.arguments.push_back("--coordinator=" + address_.text());
  node_.emplace(node);
}

void PrivateCluster::stop_node() noexcept {
  if (!node_) return;
  try {
    node_->signal(SIGTERM);
    node_->wait(Clock::now() + kGraceAfterFailure + std::chrono::seconds(1));
  } catch (...) {
    report_current_error();
  }
}

std::optional<Error> PrivateCluster::death(Deadline deadline) {
  while (true) {
    // A node exits with status 1 when it loses its coordinator, whose own end is then the news.
    if (auto death = death_of(coordinator_, "coordinator")) return death;
    const bool orphaned = node_ && node_->wait().value_or(ExitStatus{}).code == 1;
    const bool out_of_time = Clock::now() >= deadline;
    if (auto death = death_of(node_, "node"); out_of_time || (death && !orphaned)) return death;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace millrace
