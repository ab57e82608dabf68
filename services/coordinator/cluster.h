#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "millrace/v1/node_service.pb.h"
#include "services/common/rpc.h"
#include "services/coordinator/job_table.h"
#include "services/coordinator/staffing.h"

namespace millrace {

/// Gives jobs to the coordinator's node, one at a time and in order, and acts on what the node
/// says. Any thread may call it.
class Cluster {
 public:
  using NodeOutbox = Outbox<v1::JoinResponse>;

  /// `self` is listed among each job's processes.
  Cluster(JobTable& jobs, v1::Process self) : jobs_(&jobs), self_(std::move(self)) {}

  /// Places the job, settles its spec and has the node plan it. Throws the reason if the job would
  /// be refused.
  v1::Job validate(const v1::JobSpec& spec);

  v1::Job submit(const v1::JobSpec& spec);
  void cancel(const std::string& id);

  /// Cancels every job, and waits for the running one to save its model and end.
  void drain();

  /// Refuses a node of another release, or a second one.
  void join(const v1::JoinRequest::Hello& hello, std::shared_ptr<NodeOutbox> outbox);
  void receive(const v1::JoinRequest& message);

  /// Fails the job that the node was running.
  void leave();

 private:
  struct Node {
    int cores = 0;
    std::shared_ptr<NodeOutbox> outbox;
  };

  struct Planned {
    v1::Job job;
    Staffing staffing;
  };

  Planned plan(const v1::JobSpec& spec);

  // Called with the mutex held.
  v1::JoinRequest::Answer ask(std::unique_lock<std::mutex>& lock, const v1::Order& about,
                              const v1::JoinResponse& request);
  void stop_job(const std::string& id);
  void start_next();
  void end_running();
  void send(const v1::JoinResponse& message) const;
  void on_report(const v1::JoinRequest::Report& report);
  void on_rendezvous(const v1::Rendezvous& part);

  JobTable* jobs_;
  v1::Process self_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Node> node_;
  std::map<std::string, std::optional<v1::JoinRequest::Answer>> awaited_;
  std::map<std::string, Staffing> staffing_;  ///< Of the jobs that are queued or running.
  std::deque<std::string> queued_;
  std::string running_;
  std::map<int, std::string> rendezvous_;  ///< The running job's parts so far, by rank.
};

}  // namespace millrace
