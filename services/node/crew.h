#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "base/child_process.h"
#include "base/error.h"
#include "services/common/address.h"
#include "services/common/worker_main.h"
#include "services/node/port_pool.h"
#include "services/node/worker_hub.h"

namespace millrace {

/// One of a job's processes.
struct CrewMember {
  CrewMember(Role its_role, const Seat& its_seat, bool on_trial, const Command& command)
      : role(its_role), seat(its_seat), trial(on_trial), process(command) {}

  Role role;
  Seat seat;
  bool trial;  ///< It only times a few batches.
  ChildProcess process;
  std::shared_ptr<const int> port;  ///< For its metrics.
  UniqueFd output;                  ///< What it prints, if that is captured.
  std::string unfinished_line;
  bool retiring = false;
  bool reaped = false;
  std::shared_ptr<WorkerOutbox> outbox;
  v1::Progress progress;

  /// "trainer 1 on cuda:3 (pid 80)".
  std::string name() const;
  bool holds_model() const { return role == Role::kTrainer && seat.rank == 0 && !trial; }
};

/// Starts a job's workers and reaps them. Only the node's main thread may call it.
class Crew {
 public:
  /// Takes a line that a worker printed, after its role and rank.
  using OnOutput = std::function<void(const std::string&)>;

  /// Without `on_output`, the workers print to this process's stderr.
  Crew(Address hub, std::string hub_token, PortPool& ports, OnOutput on_output)
      : hub_(std::move(hub)),
        hub_token_(std::move(hub_token)),
        ports_(&ports),
        on_output_(std::move(on_output)) {}

  /// `threads` is for a trainer.
  void start(Role role, const Seat& seat, bool trial, const SharedJob& job, int threads);

  /// The worker that has this stream, or with none yet this pid. Null if it is another job's.
  CrewMember* find(pid_t pid, const std::shared_ptr<WorkerOutbox>& outbox);

  /// Passes on what the workers have printed, and calls `on_failure` for each that has ended badly
  /// since the last call.
  void reap(const std::function<void(const Error&)>& on_failure);

  bool all_reaped() const;

  /// The devices of the workers that are not yet reaped.
  std::vector<Device> devices() const;

  /// Has the samplers from rank `count` on end after their next batch.
  void retire_samplers(int count);

  /// Whether this rank has no sampler: it never had, or the last was retired and has ended.
  bool sampler_vacant(int rank) const;

  /// Sets the workers' part of `progress`.
  void sum_progress(v1::Progress& progress) const;

  const std::list<CrewMember>& members() const { return members_; }

 private:
  void read_output(CrewMember& worker) const;

  Address hub_;
  std::string hub_token_;
  PortPool* ports_;
  OnOutput on_output_;
  std::list<CrewMember> members_;
  v1::Work retired_;  ///< What the samplers did that are no longer among the members.
};

}  // namespace millrace
