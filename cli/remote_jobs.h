#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "cli/job_client.h"

namespace millrace {

/// Where a job's files are to be copied on this host.
struct LocalCopy {
  Path path;  ///< A folder, or for a prediction that is watched its file. Empty for no copy.
  bool overwrite = false;
};

struct SubmitOptions {
  std::string request_id;  ///< A random one, if empty.
  bool wait = false;
  bool dry_run = false;
};

/// The commands that are clients of a server. What they are asked for goes to stdout, as text or as
/// one JSON object, and progress to stderr. Those that return an exit status have shown why.
class RemoteJobs {
 public:
  /// Throws if no server answers.
  RemoteJobs(const Endpoint& server, bool json, std::stop_token interrupt);

  /// The paths in `spec` are as they were typed, and its out_dir is for a copy on this host.
  int submit(v1::JobSpec spec, const SubmitOptions& options) const;

  /// With `compares`, only those that have a model, as `compare` shows runs.
  void list(const v1::ListJobsRequest& request, int limit, bool compares) const;
  void status(const std::string& id) const;

  /// Shows the job from its start to its end.
  int watch(const std::string& id, const LocalCopy& copy = {}) const;

  /// Each of these first checks every id. `cancel` returns once the jobs have ended.
  void cancel(const std::vector<std::string>& ids) const;
  void remove(const std::vector<std::string>& ids) const;

  void log(const std::string& id) const;
  void fetch(const std::string& id, LocalCopy copy) const;
  void nodes() const;

 private:
  /// Returns the paths that it wrote.
  std::vector<std::string> copy_files(const std::string& id, const LocalCopy& copy) const;

  /// `job` then names the copies.
  void copy_predictions(v1::Job& job, const LocalCopy& copy) const;

  JobClient client_;
  bool is_local_;
  bool json_;
  std::stop_token interrupt_;
};

}  // namespace millrace
