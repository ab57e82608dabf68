#pragma once

#include <array>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "base/child_process.h"
#include "millrace/v1/node_service.pb.h"
#include "services/common/worker_main.h"
#include "services/node/run_folder.h"
#include "services/node/worker_hub.h"
#include "shm/batch_queue.h"
#include "worker/shared_job.h"

namespace millrace {

/// What a job needs of its node.
struct NodeFacilities {
  v1::Process process;
  Address hub;
  std::string hub_token;
  std::string metrics_host;
  std::optional<PortRange> worker_ports;
  std::function<void(const v1::JoinRequest&)> tell_coordinator;
  std::function<void()> wake;  ///< Has `poll` called soon. Safe from any thread.
};

/// One job on this host, from its plan to its result: it loads the dataset, starts the workers,
/// watches and reaps them. The first thing to go wrong decides how it ends. Only the node's main
/// thread may call it, because workers die with the thread that forked them.
class JobRun {
 public:
  JobRun(v1::Job job, NodeFacilities node);

  /// Moves the job on. Call it after every event, and by `next_poll()` at the latest.
  void poll();
  Deadline next_poll() const { return next_report_; }

  /// Begins to end the job for this reason, unless there already is one.
  void stop(const Error& reason);

  void on_worker(pid_t pid, const v1::AttachRequest& message,
                 const std::shared_ptr<WorkerOutbox>& outbox);
  void on_rendezvous(const v1::Rendezvous& complete);

  const v1::Job& job() const { return job_; }

  /// The size of each shared segment, as in LoadedJob.
  std::array<std::uint64_t, kPieceNames.size()> segment_bytes() const {
    return data_.segment_bytes;
  }

 private:
  struct Worker {
    Worker(Role its_role, int its_rank, const Command& command)
        : role(its_role), rank(its_rank), process(command) {}

    Role role;
    int rank;
    ChildProcess process;
    bool reaped = false;
    std::shared_ptr<WorkerOutbox> outbox;
    v1::Progress progress;

    std::string name() const;
    bool holds_model() const { return role == Role::kTrainer && rank == 0; }
  };

  void begin_loading();
  void start_workers();
  void start_worker(Role role, int rank);
  void assign(const Worker& worker) const;
  void end_grace();
  void reap();
  void update_progress();
  void report(const v1::JobEvent* event);
  void finish();

  /// Runs `step`, and stops the job with whatever it throws.
  void guarded(const std::function<void()>& step);

  v1::Job job_;
  NodeFacilities node_;
  Stopwatch age_;
  std::future<LoadedJob> loading_;
  std::jthread loader_;
  LoadedJob data_;
  std::optional<Mapping> queue_memory_;
  std::optional<BatchQueue> queue_;
  std::optional<RunFolder> folder_;
  std::list<Worker> workers_;
  std::optional<Error> stop_reason_;
  Deadline kill_at_ = Deadline::max();
  Deadline next_report_;
};

}  // namespace millrace
