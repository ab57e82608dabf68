#pragma once

#include <string>

#include "cli/status_line.h"
#include "millrace/v1/job_service.pb.h"

namespace millrace {

/// Shows a job on stderr as it runs: its events as lines, and its progress below them.
class JobDisplay {
 public:
  void show(const v1::WatchJobResponse& news);

  /// Prints a line above the progress. Safe from any thread.
  void note(const std::string& line) const { line_.note(line); }

 private:
  StatusLine line_;
};

}  // namespace millrace
