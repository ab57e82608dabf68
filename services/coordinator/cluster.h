#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "services/coordinator/artifacts.h"
#include "services/coordinator/job_table.h"
#include "services/coordinator/ledger.h"
#include "services/coordinator/node_link.h"
#include "services/coordinator/policy.h"
#include "services/coordinator/staffing.h"

namespace millrace {

using Nodes = std::vector<std::shared_ptr<NodeLink>>;

/// The nodes and the jobs that they have: it acts on what the nodes say, and queues a job again
/// when it is interrupted. Any thread may call it, and no call waits for a node but `drain`.
class Cluster {
 public:
  /// The jobs that `jobs` has on nodes were an earlier coordinator's, and go back to the queue.
  /// `self` is listed among each job's processes.
  Cluster(Policy policy, JobTable& jobs, const Artifacts& artifacts, v1::Process self);

  const Policy& policy() const { return policy_; }

  /// Refuses a node of another release. One whose name is taken gets a number after it.
  std::shared_ptr<NodeLink> join(const v1::JoinRequest::Hello& hello);
  void receive(NodeLink& node, const v1::JoinRequest& message);

  /// Its jobs go back to the queue. `dropped` says that the coordinator hung up on it.
  void leave(NodeLink& node, bool dropped);

  /// By name.
  Nodes nodes() const;
  Nodes ready_nodes() const;

  /// Nodes take a moment to find a coordinator that has just started.
  /// One that has served before may have several on their way back, and the first may lack a
  /// dataset.
  void await_nodes() const;

  /// Empty for a node that has left.
  Ledger ledger_of(const NodeLink& node) const;

  /// Gives a queued job to the node, or says what it must wait for. A job that has been cancelled
  /// meanwhile needs nothing.
  std::optional<std::string> start(const v1::Job& job, Staffing staffing, NodeLink& node,
                                   const v1::Survey& survey);

  void cancel(const std::string& id);

  /// Throws Error{Kind::kNotNow} unless a node has this attempt of the job.
  void require_running(const std::string& id, std::uint64_t restarts) const;

  /// Stores the return to the queue of the jobs whose node has gone. It may be tried again if the
  /// database has no room.
  void requeue_orphans();

  /// Says that a queued job may now be able to start.
  void nudge();

  /// Waits for a nudge since the last call, or for `deadline`.
  void await_nudge(const std::stop_token& stop, Deadline deadline);

  /// Starts no more jobs, and waits for the running ones to save their models and stop.
  void drain();

 private:
  struct Member {
    std::shared_ptr<NodeLink> link;
    Ledger ledger;
    Offer offer;
  };

  struct Running {
    Member* node;
    Staffing staffing;
    std::uint64_t restarts = 0;
    std::string interruption = {};  ///< Why the coordinator stopped it, if no user asked it to.
    std::map<int, std::string> rendezvous = {};  ///< Its trainers' parts so far, by rank.
  };

  // Called with the mutex held.
  Running* running_on(const NodeLink& node, const std::string& id);
  void on_report(Running& job, const v1::JoinRequest::Report& report);
  void restaff(Running& job, const v1::JoinRequest::Report& report) const;
  void on_ended(const std::string& id, Running& job, const v1::JobEvent& event);
  void requeue(const std::string& id, const std::string& reason, bool node_lost);
  void wake_scheduler();
  static void on_rendezvous(Running& job, const v1::Rendezvous& part);
  static void stop(const std::string& id, const Running& job);

  Policy policy_;
  JobTable* jobs_;
  const Artifacts* artifacts_;
  v1::Process self_;
  Deadline nodes_due_;
  bool has_served_;

  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  std::map<std::string, Member> members_;
  std::map<std::string, Running> running_;
  std::map<std::string, v1::JobEvent::Requeued> orphans_;
  bool nudged_ = false;
  bool draining_ = false;
};

}  // namespace millrace
