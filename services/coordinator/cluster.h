#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "services/coordinator/artifacts.h"
#include "services/coordinator/attempt.h"
#include "services/coordinator/disk_waits.h"
#include "services/coordinator/host_placement.h"
#include "services/coordinator/node_registry.h"
#include "services/coordinator/policy.h"

namespace millrace {

using Nodes = std::vector<std::shared_ptr<NodeLink>>;

/// The node agents and the jobs that they have: it passes what the agents say to their jobs, drops
/// an agent that falls silent, and queues a job again when it is interrupted. Any thread may call
/// it, and no call waits for an agent but `drain`.
class Cluster {
 public:
  /// The jobs that `jobs` has on agents were an earlier coordinator's, and go back to the queue.
  /// `self` is listed among each job's processes.
  Cluster(Policy policy, JobTable& jobs, const Artifacts& artifacts, NodeRegistry& registry,
          v1::Process self);

  const Policy& policy() const { return policy_; }
  std::chrono::system_clock::time_point start_time() const { return start_time_; }

  /// Refuses an agent of another release. One whose name is taken gets a number after it.
  std::shared_ptr<NodeLink> join(const v1::JoinRequest::Hello& hello, const std::string& peer,
                                 std::function<void()> hang_up);
  void receive(NodeLink& node, const v1::JoinRequest& message);

  /// Its jobs go back to the queue. `dropped` says that the coordinator hung up on it.
  void leave(NodeLink& node, bool dropped);

  /// By name.
  Nodes nodes() const;
  Nodes ready_nodes() const;

  /// Agents take a moment to find a coordinator that has just started.
  /// One that has served before may have several on their way back, and the first may lack a
  /// dataset.
  void await_nodes() const;

  /// Empty for an agent that has left.
  Ledger ledger_of(const NodeLink& node) const;

  /// What the agent lacks for its part of a job, if anything.
  std::optional<std::string> lacking(const HostPlacement& placement) const;

  /// What a job that has met a full disk still waits for, if anything.
  std::optional<std::string> lacking_disk(const std::string& id, DiskWaits::FreeBytes of_nodes);

  /// Gives a queued job to the agents, or says what it must wait for. A job that has been cancelled
  /// meanwhile needs nothing.
  std::optional<std::string> start(const std::string& id, std::vector<HostPlacement> placements);

  void cancel(const std::string& id);

  /// Stores what has become of the jobs that have left their agents. It may be tried again if the
  /// database has no room.
  void store_outcomes();

  /// Says that a queued job may now be able to start.
  void notify();

  /// Waits for a `notify` since the last call, or for `deadline`.
  void await_notice(const std::stop_token& stop, Deadline deadline);

  /// Starts no more jobs, and waits for the running ones to save their models and stop.
  void drain();

 private:
  void watch_nodes(const std::stop_token& stop);

  // Called with the mutex held.
  std::optional<std::string> lacking_now(const HostPlacement& placement) const;
  void retire_if_over(const std::string& id);
  void store_outcome(const std::string& id, v1::JobEvent outcome);
  void wake_scheduler();

  Policy policy_;
  JobTable* jobs_;
  const Artifacts* artifacts_;
  NodeRegistry* registry_;
  v1::Process self_;
  Deadline nodes_due_;
  std::chrono::system_clock::time_point start_time_ = std::chrono::system_clock::now();
  bool has_served_;

  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  std::map<std::string, Member> members_;
  std::map<std::string, Attempt> running_;
  std::map<std::string, v1::JobEvent> outcomes_;  ///< That are yet to be stored.
  DiskWaits disk_waits_;
  bool notified_ = false;
  bool draining_ = false;
  std::jthread watcher_;
};

}  // namespace millrace
