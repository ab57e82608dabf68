#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "millrace/v1/job_service.pb.h"

namespace millrace {

/// The coordinator's jobs and their events, for any number of threads.
/// An unknown id throws Error{Kind::kNotFound}.
class JobTable {
 public:
  void add(const v1::Job& job);
  v1::Job get(const std::string& id) const;

  /// Numbers and stores the event, unless the job's state does not allow it. Returns whether it
  /// did.
  bool record(const std::string& id, v1::JobEvent event);

  /// Ignored once the job has ended.
  void set_progress(const std::string& id, const v1::Progress& progress);

  /// What a watcher has been sent.
  struct Cursor {
    std::uint64_t sequence = 0;
    std::uint64_t revision = 0;
  };

  /// Waits for anything past `cursor`, and advances it. Returns nothing at `deadline`. The job is
  /// shown in a final state only together with its last event.
  std::optional<v1::WatchJobResponse> next(const std::string& id, Cursor& cursor,
                                           Deadline deadline) const;

  struct Summary {
    std::map<v1::JobState, std::uint64_t> jobs;
    v1::Work samplers;
    v1::Work trainers;
    std::map<std::string, v1::Progress> running;
  };
  Summary summary() const;

 private:
  struct Entry {
    v1::Job job;
    std::vector<v1::JobEvent> events;
    std::uint64_t revision = 1;
    v1::JobState last_live_state = v1::JOB_STATE_QUEUED;
  };

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::map<std::string, Entry> entries_;
};

}  // namespace millrace
