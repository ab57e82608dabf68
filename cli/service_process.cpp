#include "cli/service_process.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace millrace {

void ServiceProcess::launch(std::vector<std::string> arguments, const Environment& environment) {
  Pipe ready = make_pipe();
  arguments.push_back(fmt::format("--ready-fd={}", ready.write_end.get()));
  child_.emplace(Command{sibling_program("millrace-" + role_),
                         std::move(arguments),
                         environment,
                         {ready.write_end.get()}});
  liveness_.emplace(child_->pid());
  hung_ = false;
  announcement_ = std::move(ready.read_end);
}

std::string ServiceProcess::start(std::vector<std::string> arguments,
                                  const Environment& environment) {
  constexpr int kPatienceToStartMs = 60'000;
  launch(std::move(arguments), environment);
  pollfd readable{.fd = announcement_.get(), .events = POLLIN, .revents = 0};
  std::array<char, 1024> text{};
  if (poll(&readable, 1, kPatienceToStartMs) == 1 &&
      read(readable.fd, text.data(), text.size() - 1) > 0)
    return text.data();
  if (child_) child_->wait(Clock::now() + std::chrono::seconds(3));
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
  constexpr double kFrozenSeconds = 30;
  if (!child_ || !liveness_) return std::nullopt;
  const std::optional<ExitStatus> ended = child_->wait();
  if (!ended && liveness_->poll(/*reported=*/false) > kFrozenSeconds && liveness_->stopped()) {
    hung_ = true;
    child_->signal(SIGKILL);
  }
  return ended;
}

std::optional<Error> ServiceProcess::death() {
  const std::optional<ExitStatus> ended = status();
  if (!child_ || !liveness_ || !ended) return std::nullopt;
  // It has printed why.
  if (ended->code == exit_status(Kind::kInvalid))
    return Error(Kind::kInvalid, fmt::format("the {} could not start.", role_));
  std::string how = hung_ ? "hung" : liveness_->describe(*ended);
  if (ended->ok()) how = "was told to stop";
  return Error(Kind::kFailed, fmt::format("the {} (pid {}) {}.", role_, child_->pid(), how));
}

std::pair<Address, Address> metrics_addresses(const std::string& coordinator,
                                              const std::string& node) {
  const Address first =
      coordinator.empty() ? Address() : parse_address(coordinator, "--metrics-listen");
  return {first,
          node.empty() ? Address{first.host, 0} : parse_address(node, "--node-metrics-listen")};
}

}  // namespace millrace
