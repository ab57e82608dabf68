#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "millrace/v1/job_service.pb.h"
#include "services/coordinator/job_observer.h"
#include "services/coordinator/job_store.h"

namespace millrace {

/// The coordinator's jobs, for any number of threads: the store, behind the state machine, and
/// what changes too often to be stored. An unknown id throws Error{Kind::kNotFound}.
class JobTable {
 public:
  /// `database` is as for JobStore.
  JobTable(const Path& database, std::uint64_t most_queued,
           std::vector<JobObserver*> observers = {});

  /// The job that an earlier request with this id made. Refuses a `spec` that is not that one's.
  std::optional<v1::Job> repeated(const std::string& request_id, const v1::JobSpec& spec) const;

  /// Stores a queued job and returns it, or the one that its request id has made meanwhile.
  v1::Job add(v1::Job job, const Submission& submission);

  /// Numbers and stores the event, unless the job's state does not allow it. Returns whether it
  /// did.
  bool record(const std::string& id, v1::JobEvent event);

  /// Ignored unless the job has a node agent.
  void set_progress(const std::string& id, const v1::Progress& progress);

  /// What the jobs at the front of the queue wait for. The others wait for their turn.
  void set_waiting(std::map<JobNumber, std::string> reasons);

  /// Refuses a job that has not ended, or whose model an unfinished prediction reads. Its files go
  /// first, so that a crash leaves a job that can be deleted again, and not files that nobody sees.
  void erase(const std::string& id, const std::function<void()>& remove_files);

  v1::Job get(const std::string& id) const;

  struct Page {
    std::vector<v1::Job> jobs;
    std::optional<JobNumber> next;  ///< The `end` of the next page.
    std::uint64_t total = 0;
  };

  /// Up to `limit` of the jobs in `states` that came before `end`, the latest first.
  Page list(const std::set<v1::JobState>& states, JobNumber end, int limit) const;

  struct Queued {
    JobNumber number = 0;
    v1::Job job;
    Submission submission;
  };

  /// The first queued job that came after this one.
  std::optional<Queued> next_queued(JobNumber after) const;

  /// The job, and up to `limit` of its events after `sequence`. None is later than the job.
  v1::WatchJobResponse history(const std::string& id, std::uint64_t sequence, int limit) const;

  /// Changes whenever a job that has an agent does, and when it gets or loses one.
  std::uint64_t revision(const std::string& id) const;
  void await_change(const std::string& id, std::uint64_t revision, Deadline deadline) const;

  using Counts = std::map<v1::JobState, std::uint64_t>;
  Counts counts() const;

 private:
  struct Active {
    v1::Progress progress;
    std::uint64_t revision = 0;
  };

  JobStore::Row row_of(const std::string& id) const;
  v1::Job as_it_stands(JobStore::Row row) const;
  std::uint64_t revision_of(const std::string& id) const;
  void note_reader(const v1::Job& job);
  void note_move(const JobStore::Row& row, v1::JobState from);

  JobStore store_;
  Path folders_;
  std::uint64_t most_queued_;
  std::vector<JobObserver*> observers_;
  std::mutex writing_;  ///< Held from reading a job to storing it, and taken before `mutex_`.
  /// Under that: each job whose model is read, and an unfinished prediction that reads it.
  std::set<std::pair<std::string, std::string>> readers_;
  std::set<std::string> erasing_;  ///< Likewise: the jobs that may have lost files to `erase`.

  mutable std::mutex mutex_;  ///< Guards the rest, and is never held across a call of the store.
  mutable std::condition_variable changed_;
  std::deque<JobNumber> queue_;
  std::map<JobNumber, std::string> waiting_;
  std::string stuck_;  ///< What every job waits for, while the last event could not be stored.
  std::map<std::string, Active> active_;
  std::uint64_t last_revision_ = 0;
  Counts counts_;
};

}  // namespace millrace
