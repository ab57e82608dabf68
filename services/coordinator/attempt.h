#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "services/coordinator/job_placer.h"
#include "services/coordinator/job_table.h"
#include "services/coordinator/ledger.h"
#include "services/coordinator/node_link.h"

namespace millrace {

/// A node agent that has joined.
struct Member {
  std::shared_ptr<NodeLink> link;
  Ledger ledger;
  Offer offer;
  bool reported = false;  ///< Since `silence` was last polled.
  StallClock silence;
};

/// One run of a job on its agents. It starts their workers together, rolls them all back after a
/// fault, and decides what becomes of the job. The caller keeps other threads out.
class Attempt {
 public:
  /// One agent's share.
  struct Part {
    Member* node;  ///< Null once it has gone.
    JobPlacer placer;
    bool ended = false;
    v1::Progress progress = {};
    bool all_waiting = false;
    std::optional<v1::Ready> ready = {};
  };

  /// The agents have their orders. `self` is listed among the job's processes.
  Attempt(const v1::Job& job, std::vector<Part> parts, JobTable& jobs, v1::Process self,
          bool may_requeue);

  // These three ignore an agent that has no part.
  void on_report(const NodeLink& node, const v1::JoinRequest::Report& report);
  void on_rendezvous(const NodeLink& node, const v1::Rendezvous& sent);
  void on_node_gone(const NodeLink& node, const v1::JobEvent::Requeued& cause);

  /// Stops every part, for the job to be queued again unless a user has cancelled it.
  void interrupt(const std::string& reason);

  /// Once no part is left: an `ended` or a `requeued` event.
  std::optional<v1::JobEvent> outcome() const;

 private:
  Part* part_on(const NodeLink& node);
  bool is_leader(const Part& part) const { return &part == parts_.data(); }
  bool is_whole() const;
  std::string on_node(const Part& part, const std::string& text) const;

  void sum_progress();
  void update_placement(Part& part, const v1::JoinRequest::Report& report);
  void record(Part& part, v1::JobEvent event);
  void on_ready();
  void on_fault(const v1::Fault& fault);
  void watch_for_deadlock();
  void on_ended(Part& part, const v1::JobEvent& event);

  /// A success outranks a failure, and that a return to the queue. Else the first stands.
  void decide(const v1::JobEvent& decision);
  void broadcast(const v1::JoinResponse& message) const;

  std::string id_;
  v1::JobSpec spec_;
  std::vector<Part> parts_;
  JobTable* jobs_;
  v1::Process self_;
  bool may_requeue_;
  std::optional<v1::JobEvent> decision_;
  bool begun_ = false;                     ///< From a Begin to the next rollback.
  std::map<int, std::string> rendezvous_;  ///< The trainers' parts so far, by rank.
  std::uint64_t batches_ = 0;
  std::uint64_t batches_at_begin_ = 0;
  std::uint64_t batches_at_last_poll_ = 0;
  StallClock deadlock_;
  std::uint64_t furthest_step_ = 0;               ///< That a checkpoint has had.
  std::map<v1::Fault::Cause, int> faults_since_;  ///< Since that last rose.
};

}  // namespace millrace
