#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// A job's place in the order of submission, from 1. None is ever used again.
using JobNumber = std::int64_t;

/// What a job is placed from, each time that it leaves the queue.
struct Submission {
  v1::JobSpec sent;  ///< As the client sent it.
  v1::JobSpec spec;  ///< With the server's paths, and without defaults.
  std::string
      fits_node;  ///< The `site` of the node agent that found it sound, if one could be asked.
};

/// The job database. Any thread may call it, and a read never waits for a write's sync.
/// Each write happens whole or not at all.
class JobStore {
 public:
  /// Creates the file if there is none, and refuses one that this release cannot read, leaving it
  /// as it is. With an empty path the jobs are kept in memory.
  explicit JobStore(const Path& file);
  ~JobStore();

  struct Row {
    JobNumber number = 0;
    v1::Job job;
  };

  /// On disk when it returns.
  JobNumber insert(const v1::Job& job, const Submission& submission);

  /// Adds the event, and stores the job as that has left it. Without `sync` both outlast the
  /// process, and a power cut only once a later write has been synced.
  void append(const Row& row, const v1::JobEvent& event, bool sync);

  void erase(JobNumber number);

  std::optional<Row> find(JobNumber number) const;
  std::optional<Row> find_id(const std::string& id) const;
  std::optional<Row> find_request(const std::string& request_id) const;
  std::optional<Submission> submission(JobNumber number) const;

  /// Up to `limit` of the jobs in `states` that came before `end`, the latest first. They are read
  /// at one instant, so a job that moves between two of the states is there once.
  std::vector<JobNumber> numbers(const std::set<v1::JobState>& states, JobNumber end = INT64_MAX,
                                 int limit = INT32_MAX) const;

  /// Up to `limit` of a job's events after `sequence`, in order.
  std::vector<v1::JobEvent> events(JobNumber number, std::uint64_t sequence, int limit) const;

  std::map<v1::JobState, std::uint64_t> counts() const;

 private:
  class Connection;

  std::shared_ptr<Connection> writer_;
  std::shared_ptr<Connection> reader_;
};

}  // namespace millrace
