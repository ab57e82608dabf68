#pragma once

#include <string>

#include "base/clock.h"
#include "millrace/v1/job_service.pb.h"

namespace millrace {

/// Shows a job on stderr as it runs: its events as lines, and its progress as a bar that is redrawn
/// in place on a terminal, or elsewhere as a plain line after every five silent seconds.
class JobDisplay {
 public:
  JobDisplay();
  JobDisplay(const JobDisplay&) = delete;
  JobDisplay& operator=(const JobDisplay&) = delete;

  /// Erases the bar.
  ~JobDisplay();

  void show(const v1::WatchJobResponse& news);

  /// Prints a line above the bar. Safe from any thread.
  void note(const std::string& line) const;

 private:
  bool terminal_;
  Stopwatch silence_;
};

}  // namespace millrace
