#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cli/job_flags.h"
#include "cli/server_flags.h"

namespace millrace {

constexpr const char* kServiceGroup = "AS A SERVICE";

/// The flags of the commands that are clients of a server.
class ServiceCommands {
 public:
  /// Adds the commands to `app`, which writes into this object as it parses.
  explicit ServiceCommands(CLI::App& app);
  ServiceCommands(const ServiceCommands&) = delete;
  ServiceCommands& operator=(const ServiceCommands&) = delete;

  /// Returns the exit status, or nothing if the command line named none of them.
  std::optional<int> run(const std::stop_token& interrupt);

 private:
  using Action = std::function<int(const RemoteJobs&)>;

  CLI::App& add(CLI::App& app, const std::string& name, const std::string& help, Action action);
  void add_submit(CLI::App& app);
  void add_jobs(CLI::App& app);

  std::vector<std::pair<CLI::App*, Action>> commands_;
  ServerFlags server_;
  bool json_ = false;
  CLI::App* submit_ = nullptr;
  std::optional<JobFlags> job_;
  v1::JobSpec spec_;
  SubmitOptions submission_;
  std::string id_;
  std::vector<std::string> ids_;
  std::vector<std::string> states_;
  int limit_ = 50;
  std::string out_;
  bool overwrite_ = false;
};

}  // namespace millrace
