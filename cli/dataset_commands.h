#pragma once

#include <CLI/CLI.hpp>
#include <stop_token>
#include <string>

#include "engine/dataset/generate.h"

namespace millrace {

struct ImportCommand {
  std::string_view name;
  std::string_view help;
};

/// The `dataset` commands that millrace-import runs.
constexpr std::array<ImportCommand, 2> kImportCommands{{
    {"import", "Make a dataset of edge lists, tables, arrays or an OGB folder"},
    {"convert", "Copy a dataset with its features in another type"},
}};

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
