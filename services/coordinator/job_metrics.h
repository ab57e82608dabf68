#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "services/coordinator/job_observer.h"
#include "services/telemetry/metrics.h"

namespace millrace {

/// The totals of each job, over all its workers and attempts, and of all jobs. A job has series
/// from when it first gets a node agent to a while after its end, so that a scrape sees even the
/// shortest.
class JobMetrics : public JobObserver {
 public:
  explicit JobMetrics(std::chrono::seconds linger) : linger_(linger) {}

  void on_event(const v1::Job& job, const v1::JobEvent& event) override;
  void on_progress(const std::string& id, const v1::Progress& progress) override;

  void collect(Scrape& scrape);

  /// The samplers and trainers of the jobs that are on agents.
  std::vector<v1::Process> workers() const;

 private:
  struct Totals {
    void add(const v1::Progress& progress);

    v1::Work samplers;
    v1::Work trainers;
    std::uint64_t steps = 0;
  };

  struct JobSeries {
    v1::Job job;
    v1::Progress progress;  ///< Of its latest attempt.
    Totals earlier;
    v1::Epoch epoch;
  };

  static Scrape describe(const JobSeries& shown);
  void forget_ended();

  std::chrono::seconds linger_;
  mutable std::mutex mutex_;
  std::map<std::string, JobSeries> jobs_;
  std::deque<std::pair<Deadline, std::string>> ended_;  ///< With the time at which each goes.
  Totals past_;                                         ///< Of the attempts that are over.
  std::map<v1::JobState, std::uint64_t> endings_;
  std::uint64_t restarts_ = 0;
};

}  // namespace millrace
