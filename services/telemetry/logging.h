#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace millrace {

/// How a service logs to stderr.
struct LogFlags {
  void add_to(CLI::App& command);

  /// Sets up spdlog for this process. gRPC's own complaints go the same way.
  void start(const std::string& program) const;

  /// The same flags, for a child.
  std::vector<std::string> words() const;

  std::string level = "info";
  std::string format = "text";
};

/// Logs at any level, once a log has started: in text, as a bare line.
void log_always(const std::string& text);

/// As `report_current_error`, in the log's format.
int log_current_error() noexcept;

}  // namespace millrace
