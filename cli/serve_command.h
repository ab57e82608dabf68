#pragma once

#include <CLI/CLI.hpp>
#include <stop_token>
#include <string>
#include <vector>

#include "services/program/service_flags.h"
#include "services/telemetry/logging.h"

namespace millrace {

/// `millrace serve`: it runs a coordinator and a node agent, and starts either again if it dies.
class ServeCommand {
 public:
  /// Adds the flags to `command`, which writes into this object as it parses.
  explicit ServeCommand(CLI::App& command);
  ServeCommand(const ServeCommand&) = delete;
  ServeCommand& operator=(const ServeCommand&) = delete;

  /// Returns the exit status, once `interrupt` has been requested and the jobs are back in the
  /// queue.
  int run(const std::stop_token& interrupt) const;

 private:
  CoordinatorFlags coordinator_;
  NodeFlags node_;
  std::string metrics_listen_;
  std::string node_metrics_listen_;
  LogFlags log_;
  std::vector<CLI::Option*> coordinator_options_;
  std::vector<CLI::Option*> node_options_;
};

}  // namespace millrace
