#include "cli/service_process.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace millrace {

std::string ServiceProcess::start(std::vector<std::string> arguments,
                                  const Environment& environment) {
  constexpr int kPatienceToStartMs = 60'000;
  Pipe ready = make_pipe();
  arguments.push_back(fmt::format("--ready-fd={}", ready.write_end.get()));
  child_.emplace(Command{sibling_program("millrace-" + role_),
                         std::move(arguments),
                         environment,
                         {ready.write_end.get()}});
  ready.write_end = {};
  pollfd readable{.fd = ready.read_end.get(), .events = POLLIN, .revents = 0};
  std::array<char, 1024> text{};
  if (poll(&readable, 1, kPatienceToStartMs) == 1 &&
      read(readable.fd, text.data(), text.size() - 1) > 0)
    return text.data();
  child_->wait(Clock::now() + std::chrono::seconds(3));
  throw death().value_or(
      Error(Kind::kTimeout, fmt::format("the {} did not start in time.", role_)));
}

void ServiceProcess::stop(std::chrono::milliseconds patience) noexcept {
  if (!child_) return;
  try {
    child_->signal(SIGTERM);
    child_->wait(Clock::now() + patience);
  } catch (...) {
    report_current_error();
  }
}

std::optional<ExitStatus> ServiceProcess::status() {
  return child_ ? child_->wait() : std::nullopt;
}

std::optional<Error> ServiceProcess::death() {
  const std::optional<ExitStatus> ended = status();
  if (!child_ || !ended) return std::nullopt;
  // It has printed why.
  if (ended->code == exit_status(Kind::kInvalid))
    return Error(Kind::kInvalid, fmt::format("the {} could not start.", role_));
  return Error(Kind::kFailed, fmt::format("the {} (pid {}) {}.", role_, child_->pid(),
                                          ended->ok() ? "was told to stop" : ended->describe()));
}

std::pair<Address, Address> metrics_addresses(const std::string& coordinator,
                                              const std::string& node) {
  const Address first =
      coordinator.empty() ? Address() : parse_address(coordinator, "--metrics-listen");
  return {first,
          node.empty() ? Address{first.host, 0} : parse_address(node, "--node-metrics-listen")};
}

}  // namespace millrace
