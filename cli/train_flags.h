#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "cli/train_command.h"

namespace millrace {

/// The flags of `millrace train`, GNNLab's spellings among them. They only fill in a JobSpec:
/// its defaults and limits are in services/common/job_spec.h.
class TrainFlags {
 public:
  /// Adds the flags to `command`, which writes into this object as it parses.
  explicit TrainFlags(CLI::App& command);
  TrainFlags(const TrainFlags&) = delete;
  TrainFlags& operator=(const TrainFlags&) = delete;

  /// What the parsed flags ask for.
  TrainRequest request() const;

 private:
  void add_model_flags(CLI::App& command);
  void add_resource_flags(CLI::App& command);
  void add_cache_flags(CLI::App& command);
  void add_output_flags(CLI::App& command);
  void add_gnnlab_flags(CLI::App& command);

  TrainRequest request_;
  std::string dataset_;
  std::string root_path_;
  std::string dataset_name_;
  std::string out_;
  std::vector<std::string> fanout_;
};

}  // namespace millrace
