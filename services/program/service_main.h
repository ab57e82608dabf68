#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

namespace millrace {

/// The error's message, without the value of any unknown flag, which may be a mistyped token's.
std::string safe_message(const CLI::App& app, const CLI::ParseError& error);

/// The command line and the log of the coordinator or the node agent.
struct ServiceMain {
  /// Adds the flags that both have to `app`, parses, and sets up logging. Returns an exit status
  /// if the program should end at once.
  std::optional<int> start(CLI::App& app, int argc, char** argv);

  /// Tells the parent that the service is up, if it asked. Only the first call counts.
  void announce(const std::string& text);

  std::string metrics_listen = "127.0.0.1:0";
  bool is_private = false;  ///< It serves one `millrace train`, whose paths it takes as they are.
  int ready_fd = -1;
};

}  // namespace millrace
