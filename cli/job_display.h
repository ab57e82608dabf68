#pragma once

#include <cstddef>
#include <string>

#include "cli/status_line.h"
#include "millrace/v1/job.pb.h"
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

// How far a job has come, and what came of it, in words.

/// The position, rate and time left, after a bar of `bar_width` cells unless that is 0. It has no
/// newline.
std::string progress_text(const v1::Job& job, std::size_t bar_width);

/// Where the model is; empty if there is none.
std::string saved_text(const v1::Job& job);

/// The accuracy, where the time went, and which side limited it.
std::string summary_text(const v1::Job& job);

}  // namespace millrace
