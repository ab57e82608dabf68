#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "job/options.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// The flags that describe a job to `millrace train` and `submit`, GNNLab's spellings among them.
/// They only fill in a JobSpec: its defaults and limits are in job/option_table.h.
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
  void add_fanout_flag(CLI::App& command, const Option& option);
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
