#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "services/node/background_task.h"
#include "services/node/job_run.h"
#include "services/node/planning.h"
#include "services/node/run_folder.h"
#include "services/node/starting_point.h"
#include "shm/batch_queue.h"
#include "store/shared_job.h"

namespace millrace {

/// Loads the dataset, times the workers if the order is provisional, and runs them. After a fault
/// it replaces a sampler, or stops all the workers and gets ready to start them again:
///
///   loading ─► [timing] ─► choosing a checkpoint ─► ready ─► fetching it ─► running
///                                  ▲───────────── halting ◄───────┴────────────┘
class TrainingRun final : public JobRun {
 public:
  TrainingRun(const v1::Order& order, NodeContext node);

  SegmentBytes own_bytes() const override;
  std::uint64_t own_planned_bytes() const override;
  /// It is taken to have all by its first step.
  std::uint64_t bytes_to_come() const override;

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
    kHalting
  };

  bool work() override;
  void abort_work(const Error& reason) override;
  void handle_order(const v1::JoinResponse& message) override;
  bool fill_assignment(v1::Assignment& assignment, const WorkerProcess& worker) const override;
  void on_report(WorkerProcess& worker, const v1::AttachRequest& message) override;
  void poll_workers() override;
  void write_results(const v1::Job& given) override;
  std::string with_user_paths(const std::string& text) const override;
  void close_folder() override { folder_.reset(); }

  void take_order(const v1::Order& order);
  bool lease_gpus(const v1::Order& order);
  void ask_for_order();
  void begin_loading(const v1::Order& order);
  void announce_workers(const v1::Order& order);
  void advance();
  void open_folder();
  Path out_dir() const;
  void check_files() const;
  void get_ready();
  void report_ready();
  void on_begin(const v1::Begin& begin);
  void start_workers();
  void start_worker(Role role, const WorkerPlacement& placement);
  void on_samplers(const v1::SamplerSet& wanted);
  void match_samplers();
  void on_event(v1::JobEvent event);
  void on_worker_error(const WorkerProcess& worker, const v1::AttachRequest& message);
  void on_end(const WorkerProcess& worker, const ExitStatus& status);
  void handle_fault(v1::Fault fault, bool rollback);
  void roll_back();
  void halt(std::chrono::seconds grace);
  void end_grace();
  void reap();

  bool is_leader() const { return order_.host() == 0; }

  Step step_ = Step::kAwaitingOrder;
  int lost_leases_ = 0;
  GpuList gpus_;  ///< As the last order, or the request for the next, saw them.
  std::unique_ptr<PlannedJob> planned_;
  Device trial_sampler_;
  v1::Timings timings_;
  LoadedJob data_;
  StartingPoint start_;
  BackgroundTask<LoadedJob> loading_;
  BackgroundTask<StartingPoint> preparing_;
  Deadline start_at_;
  bool queue_used_ = false;
  std::optional<Mapping> queue_memory_;
  std::optional<BatchQueue> queue_;
  std::optional<RunFolder> folder_;
  bool all_sampled_ = false;
  bool all_trained_ = false;
  std::vector<Device> wanted_samplers_;
  Deadline kill_at_ = Deadline::max();
};

}  // namespace millrace
