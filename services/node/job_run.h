#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/gpu/leases.h"
#include "millrace/v1/node_service.pb.h"
#include "services/node/artifact_uploader.h"
#include "services/node/coordinator_link.h"
#include "services/node/dataset_cache.h"
#include "services/node/file_store.h"
#include "services/node/node_settings.h"
#include "services/node/worker_group.h"
#include "services/node/worker_hub.h"

namespace millrace {

/// What a job needs of its node agent.
struct NodeContext {
  NodeSettings settings;
  v1::Process process;
  Address hub;
  std::string hub_token;
  std::string metrics_host;
  PortPool* ports = nullptr;
  DatasetCache* dataset_cache = nullptr;
  const FileStore* files = nullptr;
  std::shared_ptr<CoordinatorLink> coordinator;
  std::function<void()> wake;  ///< Has `poll` called soon. Safe from any thread.
};

/// This host's part of one attempt of a job, from its order to the upload of its files. This
/// class reports, stops and uploads; the work is a TrainingRun's or a PredictionRun's.
///
/// The first error that no restart can mend decides how it ends. Only the agent's main thread may
/// call it, because workers die with the thread that forked them.
class JobRun {
 public:
  JobRun(const v1::Order& order, NodeContext node);
  JobRun(const JobRun&) = delete;
  JobRun& operator=(const JobRun&) = delete;
  virtual ~JobRun() = default;

  /// Moves the job on. Call it after every event, and by `next_poll()` at the latest.
  void poll();
  Deadline next_poll() const { return next_report_; }

  /// Begins to end the job for this reason, unless there already is one or it has a result.
  void stop(const Error& reason);

  /// Stops the job, and leaves its files to be uploaded later.
  void on_coordinator_lost();

  /// For a message that names this job.
  void on_coordinator(const v1::JoinResponse& message);

  void on_worker(pid_t pid, const v1::AttachRequest& message,
                 const std::shared_ptr<WorkerOutbox>& outbox);

  const v1::Job& job() const { return job_; }
  std::vector<Device> devices() const { return workers_.devices(); }

  /// The size of each shared segment that is this job's alone.
  virtual SegmentBytes own_bytes() const { return {}; }

  /// Its plan, less the dataset's arrays that it has loaded.
  virtual std::uint64_t own_planned_bytes() const { return job_.plan().needed_bytes(); }

  /// At most the memory that it has yet to take.
  virtual std::uint64_t bytes_to_come() const = 0;

 protected:
  void upload_from(const Path& folder, std::vector<Path> results);
  void report_plan(const v1::Plan& plan);
  void report_loaded();
  void report_fault(const v1::Fault& fault);
  void warn(const std::string& warning);
  void report(const v1::JobEvent& event);
  void send(v1::JoinRequest::Report update = {});

  /// Runs `step`, and stops the job with whatever it throws.
  void guarded(const std::function<void()>& step);

  /// A background task's result. A coordinator that could not be reached is not the job's fault.
  template <class Result>
  static Result take_fetched(BackgroundTask<Result>& task) {
    try {
      return task.take();
    } catch (const Error& error) {
      throw supersedes(error) ? Error(Kind::kCancelled, error.what()) : error;
    }
  }

  // NOLINTBEGIN(*-non-private-member-variables-in-classes)
  v1::Order order_;  ///< The first.
  v1::Job job_;
  NodeContext node_;
  GpuLeases leases_;
  std::optional<ArtifactUploader> uploader_;
  WorkerGroup workers_;
  std::optional<Error> stop_reason_;
  bool stuck_ = false;  ///< Every worker waits for another.
                        // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  /// Takes the next steps. Returns whether the work is over, with no worker or background task
  /// left.
  virtual bool work() = 0;
  /// Ends the workers and the background tasks, once there is a reason to stop.
  virtual void abort_work(const Error& reason) = 0;
  /// Acts on what the coordinator says, other than to stop.
  virtual void handle_order(const v1::JoinResponse& message) = 0;
  /// Adds what a worker's role needs. Returns false if it is to stop instead.
  virtual bool fill_assignment(v1::Assignment& assignment, const WorkerProcess& worker) const = 0;
  /// For any message but a hello, progress or a warning.
  virtual void on_report(WorkerProcess& worker, const v1::AttachRequest& message) = 0;
  /// Called ten times a second, before the progress is sent.
  virtual void poll_workers() = 0;
  /// Writes the result, as the job will have `ended`, and has the files uploaded.
  virtual void write_results(const v1::Job& ended) = 0;
  /// A message, without the paths that only this run knows.
  virtual std::string with_user_paths(const std::string& text) const = 0;
  /// Lets go of the working folder.
  virtual void close_folder() = 0;

  void assign(const WorkerProcess& worker) const;
  void on_output(const std::string& line);
  void update_progress();
  v1::JobEvent ending() const;
  void finish();

  Stopwatch age_;
  bool uploading_ = false;
  int output_lines_ = 0;
  Deadline next_report_;
};

std::unique_ptr<JobRun> make_training_run(const v1::Order& order, NodeContext node);
std::unique_ptr<JobRun> make_prediction_run(const v1::Order& order, NodeContext node);

}  // namespace millrace
