#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/child_process.h"
#include "base/liveness_monitor.h"
#include "services/node/worker_hub.h"
#include "services/program/worker_main.h"

namespace millrace {

/// One of a job's processes.
class WorkerProcess {
 public:
  WorkerProcess(Role its_role, const WorkerPlacement& its_placement, bool on_trial,
                const Command& command)
      : role(its_role),
        placement(its_placement),
        trial(on_trial),
        process(command),
        liveness_(process.pid()) {}

  /// "trainer 1 on cuda:3 (pid 80)".
  std::string name() const;

  /// Whether it writes this host's checkpoints, and on host 0 the model.
  bool saves() const { return role == Role::kTrainer && placement.rank == 0 && !trial; }

  void on_progress(const v1::AttachRequest& message);
  bool waiting() const { return waiting_; }

  /// Kills it if it has not run for ten seconds, or has been at one piece of work for
  /// `stall_seconds`. Call it about as often as it reports.
  void watch(double stall_seconds);

  /// Kills it, for this reason.
  void terminate(const v1::Fault& reason);

  /// What to make of its ending badly. Throws the error instead if that must recur.
  v1::Fault fault(const ExitStatus& status) const;

  /// Passes on each whole line that it has printed, after its role and rank.
  void read_output(const std::function<void(const std::string&)>& on_line);

  Role role;
  WorkerPlacement placement;
  bool trial;  ///< It only times a few batches.
  ChildProcess process;
  std::shared_ptr<const int> port;  ///< For its metrics.
  UniqueFd output;                  ///< What it prints, if that is captured.
  bool retiring = false;
  bool reaped = false;
  std::shared_ptr<WorkerOutbox> outbox;
  v1::Progress progress;

 private:
  std::string unfinished_line_;
  LivenessMonitor liveness_;
  bool heard_ = false;
  bool waiting_ = false;
  std::uint64_t turns_ = 0;
  std::uint64_t watched_turns_ = 0;
  StallClock stall_;
  std::optional<v1::Fault> termination_;
};

}  // namespace millrace
