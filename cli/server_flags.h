#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "cli/remote_jobs.h"
#include "services/program/service_flags.h"

namespace millrace {

/// The flags by which a command reaches a server.
class ServerFlags {
 public:
  void add_to(CLI::App& command) {
    command.add_option("--server", server_, "The coordinator")
        ->type_name("HOST:PORT")
        ->envname("MILLRACE_SERVER")
        ->capture_default_str();
    security_.add_for_client(command);
  }

  Endpoint endpoint() const {
    return security_.client_endpoint(parse_address(server_, "--server"));
  }

 private:
  std::string server_ = kDefaultServer;
  SecurityFlags security_;
};

/// The flags of a command that queues a job.
inline void add_submit_flags(CLI::App& command, SubmitOptions& options) {
  command.add_flag("--wait", options.wait, "Follow the job to its end, and exit as it does");
  command.add_flag("--dry-run,--validate-configs", options.dry_run,
                   "Show the plan, and queue nothing");
  command
      .add_option("--request-id", options.request_id,
                  "Submitting again with this id gives the same job")
      ->type_name("TEXT");
}

}  // namespace millrace
