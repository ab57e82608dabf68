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
#include "services/node/file_store.h"
#include "services/node/planning.h"
#include "services/node/run_folder.h"
#include "services/node/shelf.h"
#include "services/node/starting_point.h"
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
  const FileStore* files = nullptr;
  std::shared_ptr<CoordinatorLink> coordinator;
  std::function<void()> wake;  ///< Has `poll` called soon. Safe from any thread.
};

/// This host's part of one attempt of a job, from its plan to its result: it loads the dataset,
/// times the workers if the order is provisional, runs them, and delivers its files. After a
/// setback it replaces a sampler, or stops all the workers and gets ready to start them again:
///
///   loading ─► [timing] ─► choosing a checkpoint ─► ready ─► fetching it ─► running ─► delivering
///                                  ▲───────────── halting ◄───────┴────────────┘
///
/// The first error that no restart can mend decides how it ends. Only the node's main thread may
/// call it, because workers die with the thread that forked them.
class JobRun {
 public:
  JobRun(const v1::Order& order, NodeFacilities node);

  /// Moves the job on. Call it after every event, and by `next_poll()` at the latest.
  void poll();
  Deadline next_poll() const { return next_report_; }

  /// Begins to end the job for this reason, unless there already is one or it has a result.
  void stop(const Error& reason);

  /// Stops the job, and leaves its files to be handed in later.
  void on_coordinator_lost();

  void on_worker(pid_t pid, const v1::AttachRequest& message,
                 const std::shared_ptr<WorkerOutbox>& outbox);
  void on_rendezvous(const v1::Rendezvous& complete);

  /// The answer to the job's request for another order.
  void on_place(const v1::Order& order);
  void on_samplers(const v1::SamplerSet& wanted);
  void on_begin(const v1::Begin& begin);
  void on_restart(const v1::Restart& restart);

  const v1::Job& job() const { return job_; }
  std::vector<Device> devices() const { return crew_.devices(); }

  /// The size of each shared segment that is this job's alone.
  PieceBytes own_bytes() const;

  /// Its plan, less the dataset's arrays that it has loaded.
  std::uint64_t own_planned_bytes() const;

  /// At most the memory that it has yet to take. It is taken to have all by its first step.
  std::uint64_t bytes_to_come() const;

 private:
  enum class Step : std::uint8_t {
    kAwaitingOrder,
    kLoading,
    kTimingSampler,
    kTimingTrainer,
    kChoosing,
    kReady,
    kFetching,
    kRunning,
    kHalting,
    kDelivering
  };

  void take_order(const v1::Order& order);
  bool lease_gpus(const v1::Order& order);
  void ask_for_order();
  void begin_loading(const v1::Order& order);
  void announce_workers(const v1::Order& order);
  void advance();
  void open_folder();
  void get_ready();
  void take_starting_point();
  void report_ready();
  void start_workers();
  void start_worker(Role role, const Seat& seat);
  void match_samplers();
  void assign(const CrewMember& worker) const;
  void on_event(v1::JobEvent event);
  void on_trouble(const CrewMember& worker, const v1::AttachRequest& message);
  void on_end(const CrewMember& worker, const ExitStatus& status);
  void report_setback(v1::Setback setback, bool rollback);
  void roll_back();
  void halt(std::chrono::seconds grace);
  void end_grace();
  void reap();
  void update_progress();
  void warn(const std::string& warning);
  void report(const v1::JobEvent& event);
  void send(v1::JoinRequest::Report news = {});
  void on_output(const std::string& line);
  void wind_up();
  v1::JobEvent ending() const;
  void finish();

  /// Runs `step`, and stops the job with whatever it throws.
  void guarded(const std::function<void()>& step);

  bool leads() const { return order_.host() == 0; }

  v1::Order order_;  ///< The first.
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
  LoadedJob data_;
  StartingPoint start_;
  Errand<LoadedJob> loading_;
  Errand<StartingPoint> preparing_;
  Deadline start_at_;
  bool queue_used_ = false;
  std::optional<Mapping> queue_memory_;
  std::optional<BatchQueue> queue_;
  std::optional<RunFolder> folder_;
  std::optional<Delivery> delivery_;
  Crew crew_;
  int output_lines_ = 0;
  bool all_sampled_ = false;
  bool all_trained_ = false;
  std::vector<Device> wanted_samplers_;
  std::optional<Error> stop_reason_;
  Deadline kill_at_ = Deadline::max();
  Deadline next_report_;
};

}  // namespace millrace
