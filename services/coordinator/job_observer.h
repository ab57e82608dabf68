#pragma once

#include <string>

#include "base/file.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// Follows the jobs of a JobTable. Its calls come from several threads, and must not throw.
class JobObserver {
 public:
  virtual ~JobObserver() = default;

  /// The event has been stored, and `job` is as it left it.
  virtual void on_event(const v1::Job& job, const v1::JobEvent& event) = 0;

  /// Of the job's present attempt.
  virtual void on_progress(const std::string& id, const v1::Progress& progress) = 0;
};

/// Each job's curves go to its folder in `root`, or if that is empty to its `out_dir`.
std::unique_ptr<JobObserver> make_tensorboard_writer(Path root);

}  // namespace millrace
