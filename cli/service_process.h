#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/child_process.h"
#include "base/error.h"
#include "base/liveness_monitor.h"
#include "services/rpc/address.h"

namespace millrace {

/// The coordinator or the node agent, as a child of this process. Destroying it kills the child.
class ServiceProcess {
 public:
  explicit ServiceProcess(std::string role) : role_(std::move(role)) {}

  /// Kills any earlier child. Returns what the new one announces once it is up, or throws why it
  /// is not.
  std::string start(std::vector<std::string> arguments, const Environment& environment);

  /// As `start`, but does not wait.
  void launch(std::vector<std::string> arguments, const Environment& environment);

  /// Sends SIGTERM, and waits this long for the child to end.
  void stop(std::chrono::milliseconds patience) noexcept;

  /// How the child has ended, if it has. While this is called often, it kills a child that stays
  /// stopped, as by SIGSTOP, for half a minute.
  std::optional<ExitStatus> status();

  /// The same in words.
  std::optional<Error> death();

  /// Whether a signal has ended it, and not its own decision.
  bool was_killed() { return status().value_or(ExitStatus()).signal != 0; }

 private:
  std::string role_;
  std::optional<ChildProcess> child_;
  UniqueFd announcement_;
  std::optional<LivenessMonitor> liveness_;
  bool hung_ = false;
};

/// The addresses for the coordinator's metrics and the agent's, from the flags that name them.
/// An empty one means a free port.
std::pair<Address, Address> metrics_addresses(const std::string& coordinator,
                                              const std::string& node);

}  // namespace millrace
