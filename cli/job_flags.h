#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "millrace/v1/job.pb.h"

namespace millrace {

/// The flags that describe a job to `millrace train` and `submit`, GNNLab's spellings among them.
/// They only fill in a JobSpec: its defaults and limits are in services/api/job_spec.h.
class JobFlags {
 public:
  /// Adds the flags to `command`, which writes into this object as it parses.
  JobFlags(CLI::App& command, const std::string& dataset_help, const std::string& out_help);
  JobFlags(const JobFlags&) = delete;
  JobFlags& operator=(const JobFlags&) = delete;

  /// What the parsed flags ask for, and any job file that they name. The paths are as they were
  /// typed. Call it once.
  v1::JobSpec spec();

 private:
  void add_usual_flags(CLI::App& command);
  void add_resource_flags(CLI::App& command);
  void add_cache_flags(CLI::App& command);
  void add_recovery_flags(CLI::App& command);
  void add_gnnlab_flags(CLI::App& command);

  v1::JobSpec spec_;
  std::vector<CLI::Option*> options_;  ///< Those that a file may set.
  std::string command_name_;
  std::string dataset_;
  std::string file_;
  std::string root_path_;
  std::string dataset_name_;
  std::vector<std::string> fanout_;
  std::optional<std::int32_t> neighbors_;
  std::optional<int> layers_;
};

}  // namespace millrace
