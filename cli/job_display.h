#pragma once

#include <string>

#include "cli/status_line.h"
#include "millrace/v1/job_service.pb.h"
#include "services/api/job_text.h"

namespace millrace {

/// Shows a job on stderr as it runs: its events as lines, and its progress below them.
class JobDisplay {
 public:
  /// A `remote` job is a server's, and so has a node agent and a wait to tell of.
  explicit JobDisplay(bool remote) : remote_(remote) {}

  void show(const v1::WatchJobResponse& update);

  /// Prints a line above the progress. Safe from any thread.
  void note(const std::string& line) const { line_.note(line); }

 private:
  bool remote_;
  EventFormatter formatter_;
  std::string waiting_for_;
  StatusLine line_;
};

/// Shows what a dry run has found.
void show_plan(const v1::ValidateJobResponse& answer, bool json);

}  // namespace millrace
