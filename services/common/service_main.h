#pragma once

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "base/version.h"

namespace millrace {

/// Adds the flags that the coordinator and the node share to `app`, parses the command line and
/// sets up logging. Returns an exit status if the program should end at once.
inline std::optional<int> start_service(CLI::App& app, int argc, char** argv,
                                        std::string& metrics_listen) {
  std::string level = "info";
  metrics_listen = "127.0.0.1:0";
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", version());
  app.add_option("--metrics-listen", metrics_listen, "HOST:PORT for /metrics");
  app.add_option("--log-level", level)->check(CLI::IsMember({"info", "warning", "error", "off"}));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  spdlog::set_default_logger(spdlog::stderr_color_mt(app.get_name()));
  spdlog::set_level(spdlog::level::from_str(level));
  return std::nullopt;
}

}  // namespace millrace
