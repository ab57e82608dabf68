#pragma once

#include <string>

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

}  // namespace millrace
