#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "millrace/v1/node_service.pb.h"
#include "services/node/coordinator_link.h"
#include "services/node/crew.h"
#include "services/node/delivery.h"
#include "services/node/errand.h"
#include "services/node/planning.h"
#include "services/node/run_folder.h"
#include "services/node/shelf.h"
#include "services/node/worker_hub.h"
#include "shm/batch_queue.h"
#include "worker/gpu_leases.h"
#include "worker/shared_job.h"

namespace millrace {

/// What a job needs of its node.
struct NodeFacilities {
  Site site;
  v1::Process process;
  Address hub;
  std::string hub_token;
  std::string metrics_host;
  PortPool* ports = nullptr;
  Shelf* shelf = nullptr;
  std::shared_ptr<CoordinatorLink> coordinator;
  std::function<void()> wake;  ///< Has `poll` called soon. Safe from any thread.
};

/// One job on this host, from its plan to its result: it loads the dataset, times the workers if
/// the order is provisional, starts them, watches and reaps them, and delivers its files. The first
/// thing to go wrong decides how it ends. Only the node's main thread may call it, because workers
/// die with the thread that forked them.
class JobRun {
 public:
  JobRun(const v1::Order& order, NodeFacilities node);

  /// Moves the job on. Call it after every event, and by `next_poll()` at the latest.
  void poll();
  Deadline next_poll() const { return next_report_; }

  /// Begins to end the job for this reason, unless there already is one or it has a result.
  void stop(const Error& reason);

  void on_worker(pid_t pid, const v1::AttachRequest& message,
                 const std::shared_ptr<WorkerOutbox>& outbox);
  void on_rendezvous(const v1::Rendezvous& complete);

  /// The answer to the job's request for another order.
  void on_place(const v1::Order& order);
  void on_samplers(const v1::SamplerSet& wanted);

  const v1::Job& job() const { return job_; }

  /// The size of each shared segment that is this job's alone.
  PieceBytes own_bytes() const;

  /// At most the memory that it has yet to take. It is taken to have all by its first step.
  std::uint64_t bytes_to_come() const;

 private:
  enum class Step : std::uint8_t {
    kAwaitingOrder,
    kLoading,
    kTimingSampler,
    kTimingTrainer,
    kRunning,
    kDelivering
  };

  void take_order(const v1::Order& order);
  bool lease_gpus(const v1::Order& order);
  void ask_for_order();
  void begin_loading(const v1::Order& order);
  void announce_workers(const v1::Order& order);
  void advance();
  void start_workers();
  void start_worker(Role role, const Seat& seat);
  void match_samplers();
  void assign(const CrewMember& worker) const;
  void on_event(v1::JobEvent event);
  void end_grace();
  void reap();
  void update_progress();
  void report(const v1::JobEvent* event, const v1::Reconsider* request = nullptr);
  void on_output(const std::string& line);
  void wind_up();
  v1::JobEvent ending() const;
  void finish();

  /// Runs `step`, and stops the job with whatever it throws.
  void guarded(const std::function<void()>& step);

  v1::Job job_;
  NodeFacilities node_;
  Stopwatch age_;
  Step step_ = Step::kAwaitingOrder;
  int lost_leases_ = 0;
  GpuList gpus_;  ///< As the last order, or the request for the next, saw them.
  std::unique_ptr<PlannedJob> planned_;
  GpuLeases leases_;
  Device trial_sampler_;
  v1::Timings timings_;
  Errand<LoadedJob> loading_;
  LoadedJob data_;
  std::optional<Mapping> queue_memory_;
  std::optional<BatchQueue> queue_;
  std::optional<RunFolder> folder_;
  std::optional<Delivery> delivery_;
  Crew crew_;
  int output_lines_ = 0;
  bool earlier_model_ = false;
  std::vector<Device> wanted_samplers_;
  std::optional<Error> stop_reason_;
  Deadline kill_at_ = Deadline::max();
  Deadline next_report_;
};

}  // namespace millrace
