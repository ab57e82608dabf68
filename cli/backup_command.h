#pragma once

#include <CLI/CLI.hpp>
#include <stop_token>
#include <string>

#include "services/program/service_flags.h"

namespace millrace {

/// `millrace backup`.
class BackupCommand {
 public:
  /// Adds the flags to `command`, which writes into this object as it parses.
  explicit BackupCommand(CLI::App& command);
  BackupCommand(const BackupCommand&) = delete;
  BackupCommand& operator=(const BackupCommand&) = delete;

  int run(const std::stop_token& interrupt) const;

 private:
  std::string state_ = CoordinatorFlags::kDefaultState;
  std::string out_;
};

}  // namespace millrace
