#pragma once

#include <CLI/CLI.hpp>

#include "cli/job_flags.h"
#include "cli/train_command.h"

namespace millrace {

/// The flags of `millrace train`.
class TrainFlags {
 public:
  /// Adds the flags to `command`, which writes into this object as it parses.
  explicit TrainFlags(CLI::App& command);

  /// What the parsed flags ask for. Call it once.
  TrainRequest request();

 private:
  JobFlags job_;
  TrainRequest request_;
};

}  // namespace millrace
