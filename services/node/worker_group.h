#pragma once

#include <functional>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "services/node/port_pool.h"
#include "services/node/worker_process.h"
#include "services/rpc/address.h"

namespace millrace {

/// Starts a job's workers, stops them and reaps them. Only the node agent's main thread may call
/// it.
class WorkerGroup {
 public:
  /// Takes a line that a worker printed, after its role and rank.
  using OnOutput = std::function<void(const std::string&)>;

  /// Without `on_output`, the workers print to this process's stderr.
  WorkerGroup(Address hub, std::string hub_token, PortPool& ports, OnOutput on_output)
      : hub_(std::move(hub)),
        hub_token_(std::move(hub_token)),
        ports_(&ports),
        on_output_(std::move(on_output)) {}

  void start(Role role, const WorkerPlacement& placement, bool trial,
             std::span<const int> descriptors, Environment environment);

  /// The worker that has this stream, or with none yet this pid. Null if it is another job's.
  WorkerProcess* find(pid_t pid, const std::shared_ptr<WorkerOutbox>& outbox);

  void tell_trainers(const v1::AttachResponse& message) const;

  /// Passes on what the workers have printed, and calls `on_end` for each that has ended since the
  /// last call.
  void reap(const std::function<void(const WorkerProcess&, const ExitStatus&)>& on_end);

  /// As WorkerProcess::watch, for each.
  void watch(double stall_seconds);

  /// Kills every worker but the one that saves, which is told to stop.
  void halt() const;

  /// Kills that one too. Returns its name if it had work to save.
  std::optional<std::string> kill_all() const;

  bool empty() const { return members_.empty(); }
  bool all_waiting() const;
  std::vector<Device> devices() const;

  /// Has the samplers from rank `count` on end after their next batch.
  void retire_samplers(int count);

  bool has_sampler(int rank) const;

  /// Sets the workers' part of `progress`. Its position stays while no trainer tells of one.
  void sum_progress(v1::Progress& progress) const;

 private:
  Address hub_;
  std::string hub_token_;
  PortPool* ports_;
  OnOutput on_output_;
  std::list<WorkerProcess> members_;
  v1::Progress past_;  ///< What the workers did that have ended.
};

}  // namespace millrace
