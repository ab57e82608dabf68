#pragma once

#include <CLI/CLI.hpp>
#include <stop_token>
#include <string>

#include "engine/dataset/generate.h"

namespace millrace {

/// `millrace dataset generate`, `info` and `check`.
class DatasetCommands {
 public:
  /// Adds the subcommands to `parent`, which writes into this object as it parses.
  explicit DatasetCommands(CLI::App& parent);
  DatasetCommands(const DatasetCommands&) = delete;
  DatasetCommands& operator=(const DatasetCommands&) = delete;

  /// Runs the one that was parsed, and returns the exit status.
  int run(const std::stop_token& interrupt) const;

 private:
  int describe(const std::stop_token& interrupt) const;

  CLI::App* generate_;
  CLI::App* info_;
  CLI::App* check_;
  std::string folder_;
  bool json_ = false;
  GraphRecipe recipe_;
  std::string feature_type_ = "f32";
};

}  // namespace millrace
