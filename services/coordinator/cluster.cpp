#include "services/coordinator/cluster.h"

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "base/version.h"
#include "services/common/job_state.h"
#include "services/common/messages.h"
#include "services/common/patience.h"
#include "services/common/plain_text.h"

namespace millrace {
namespace {

constexpr std::size_t kMostNodes = 256;

/// A job that takes its node down, as by exhausting its memory, must not do so for ever.
constexpr std::uint64_t kMostLostNodes = 3;

Offer offer_of(const NodeLink& node, const v1::Survey& survey) {
  return {node.hello().cores(),
          survey.has_worker_ports() ? std::optional(survey.worker_ports()) : std::nullopt,
          survey.memory_bytes(), survey.free_bytes()};
}

}  // namespace

Cluster::Cluster(Policy policy, JobTable& jobs, const Artifacts& artifacts, v1::Process self)
    : policy_(std::move(policy)),
      jobs_(&jobs),
      artifacts_(&artifacts),
      self_(std::move(self)),
      nodes_due_(Clock::now() + std::chrono::milliseconds(1500)),
      has_served_(!jobs.summary().jobs.empty()) {
  const JobTable::Page interrupted =
      jobs.list({v1::JOB_STATE_LOADING, v1::JOB_STATE_RUNNING}, INT64_MAX, INT32_MAX - 1);
  for (const v1::Job& job : interrupted.jobs)
    orphans_[job.id()].set_reason("the coordinator was restarted");
  requeue_orphans();
}

std::shared_ptr<NodeLink> Cluster::join(const v1::JoinRequest::Hello& hello) {
  if (hello.version() != version()) {
    fail(Kind::kNotNow, "the node is release {} and the coordinator {}. They must be the same.",
         excerpt(hello.version()), version());
  }
  check_label("--node-name", hello.name(), 255);
  check_label("--data-root", hello.data_root(), PATH_MAX);
  if (hello.name().empty() || hello.cores() < 1)
    fail(Kind::kInvalid, "the node has no name or no core.");
  const std::scoped_lock lock(mutex_);
  if (members_.size() == kMostNodes)
    fail(Kind::kNoRoom, "the coordinator has {} nodes, which is its limit.", kMostNodes);
  // A private node has no other to turn to, and starts the GPUs' driver only when it is first
  // asked.
  const std::chrono::seconds patience(policy_.is_private ? 30 : 3);
  std::string name = hello.name();
  for (int copy = 2; members_.contains(name); ++copy)
    name = fmt::format("{}-{}", hello.name(), copy);
  const auto node = members_[name].link = std::make_shared<NodeLink>(name, hello, patience);
  v1::JoinResponse message;
  message.mutable_welcome()->set_name(name);
  message.mutable_welcome()->set_data_root(policy_.data_root.native());
  node->outbox().send(message);
  spdlog::info("node {} joined, with {}", name, counted(hello.cores(), "core"));
  wake_scheduler();
  return node;
}

void Cluster::receive(NodeLink& node, const v1::JoinRequest& message) {
  if (message.has_answer()) {
    node.on_answer(message.answer());
    return;
  }
  if (message.has_leaving()) node.on_leaving();
  const std::scoped_lock lock(mutex_);
  if (Running* const job = running_on(node, message.report().job_id()))
    on_report(*job, message.report());
  if (Running* const job = running_on(node, message.rendezvous().job_id()))
    on_rendezvous(*job, message.rendezvous());
}

void Cluster::leave(NodeLink& node, bool dropped) {
  node.close();
  const std::scoped_lock lock(mutex_);
  for (const std::string& id : members_.at(node.name()).ledger.job_ids()) {
    orphans_[id].set_reason(dropped ? "the coordinator could not store its news"
                                    : fmt::format("its node, {}, was lost", node.name()));
    orphans_[id].set_node_lost(!dropped);
    running_.erase(id);
  }
  members_.erase(node.name());
  spdlog::info("node {} left", node.name());
  wake_scheduler();
}

Nodes Cluster::nodes() const {
  const std::scoped_lock lock(mutex_);
  Nodes nodes;
  nodes.reserve(members_.size());
  for (const auto& [name, member] : members_) nodes.push_back(member.link);
  return nodes;
}

Nodes Cluster::ready_nodes() const {
  Nodes ready = nodes();
  std::erase_if(ready, [](const auto& node) { return !node->ready(); });
  return ready;
}

void Cluster::await_nodes() const {
  if (Clock::now() >= nodes_due_) return;
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, nodes_due_,
                      [&] { return draining_ || (!has_served_ && !members_.empty()); });
}

Ledger Cluster::ledger_of(const NodeLink& node) const {
  const std::scoped_lock lock(mutex_);
  const auto found = members_.find(node.name());
  return found != members_.end() && found->second.link.get() == &node ? found->second.ledger
                                                                      : Ledger();
}

std::optional<std::string> Cluster::start(const v1::Job& job, Staffing staffing, NodeLink& node,
                                          const v1::Survey& survey) {
  Claim claim = staffing.claim();
  const std::scoped_lock lock(mutex_);
  // A node is not ready from before it is taken off the list.
  if (draining_ || !node.ready()) return "a node that is not stopping";
  Member& member = members_.at(node.name());
  member.offer = offer_of(node, survey);
  if (auto lacking = member.ledger.lacking(claim, member.offer, node.name())) return lacking;

  v1::JoinResponse message;
  v1::Order& order = *message.mutable_start() = staffing.order();
  v1::JobEvent assigned;
  assigned.mutable_assigned()->set_node(node.name());
  *assigned.mutable_assigned()->mutable_spec() = order.spec();
  if (!jobs_->record(job.id(), assigned)) return std::nullopt;
  order.set_restarts(job.restarts());
  order.set_earlier_model(job.has_model());
  order.set_spare_bytes(std::min(member.ledger.unclaimed(member.offer), member.offer.free_bytes) -
                        member.ledger.added_by(claim));
  member.ledger.set(job.id(), std::move(claim));
  running_.emplace(job.id(), Running{&member, std::move(staffing), job.restarts()});
  node.outbox().send(message);
  spdlog::info("job {} starts on {}", job.id(), node.name());
  return std::nullopt;
}

void Cluster::cancel(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto running = running_.find(id);
  if (running == running_.end()) {
    if (jobs_->record(id, ending_with({Kind::kCancelled, "cancelled"})))
      spdlog::info("job {} ended: cancelled", id);
    orphans_.erase(id);
    wake_scheduler();
  } else if (!jobs_->get(id).cancel_requested()) {
    v1::JobEvent event;
    event.mutable_cancelling();
    jobs_->record(id, event);
    stop(id, running->second);
  }
}

void Cluster::require_running(const std::string& id, std::uint64_t restarts) const {
  const std::scoped_lock lock(mutex_);
  const auto running = running_.find(id);
  if (running == running_.end() || running->second.restarts != restarts)
    fail(Kind::kNotNow, "job {} is no longer this node's.", excerpt(id));
}

void Cluster::requeue_orphans() {
  const std::scoped_lock lock(mutex_);
  for (auto orphan = orphans_.begin(); orphan != orphans_.end(); orphan = orphans_.erase(orphan))
    requeue(orphan->first, orphan->second.reason(), orphan->second.node_lost());
}

void Cluster::nudge() {
  const std::scoped_lock lock(mutex_);
  wake_scheduler();
}

void Cluster::await_nudge(const std::stop_token& stop, Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, stop, deadline, [&] { return nudged_; });
  nudged_ = false;
}

void Cluster::drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
  changed_.notify_all();
  for (auto& [id, job] : running_) {
    job.interruption = "the coordinator was stopped";
    stop(id, job);
  }
  changed_.wait_for(lock, kPatienceToStop, [&] { return running_.empty(); });
}

Cluster::Running* Cluster::running_on(const NodeLink& node, const std::string& id) {
  const auto found = running_.find(id);
  return found != running_.end() && found->second.node->link.get() == &node ? &found->second
                                                                            : nullptr;
}

void Cluster::on_report(Running& job, const v1::JoinRequest::Report& report) {
  const std::string& id = report.job_id();
  const v1::JobEvent& event = report.event();
  jobs_->set_progress(id, report.progress());
  if (event.has_ended()) {
    on_ended(id, job, event);
    return;
  }
  restaff(job, report);
  if (!report.has_event() || !jobs_->record(id, event)) return;
  if (event.has_planned()) {
    job.staffing.on_plan(event.planned());
    v1::JobEvent joined;
    *joined.mutable_process() = self_;
    jobs_->record(id, joined);
  }
  if (event.has_placed()) wake_scheduler();  // It may have given GPUs back.
}

/// Changes the job's workers if it asks for that or its progress calls for it.
void Cluster::restaff(Running& job, const v1::JoinRequest::Report& report) const {
  const std::string& id = report.job_id();
  Ledger& ledger = job.node->ledger;
  const Offer& offer = job.node->offer;
  const int others_ports = ledger.total().ports - ledger.of(id).ports;
  job.staffing.set_room(ledger.of(id).bytes() + ledger.unclaimed(offer),
                        offer.ports ? std::optional(*offer.ports - others_ports) : std::nullopt);
  v1::JoinResponse message;
  try {
    if (report.has_reconsider()) {
      job.staffing.reconsider(report.reconsider());
      ledger.set(id, job.staffing.claim());
      *message.mutable_place() = job.staffing.order();
      message.mutable_place()->set_restarts(job.restarts);
      message.mutable_place()->set_spare_bytes(ledger.unclaimed(offer));
    } else if (const auto samplers = job.staffing.on_progress(report.progress())) {
      spdlog::info("job {} has {}: {}", id, counted(samplers->devices_size(), "sampler"),
                   samplers->reason());
      ledger.set(id, job.staffing.claim());
      *message.mutable_samplers() = *samplers;
      message.mutable_samplers()->set_spare_bytes(ledger.unclaimed(offer));
    } else {
      return;
    }
  } catch (const Error& error) {
    if (policy_.is_private) {
      message.mutable_place()->set_job_id(id);
      *message.mutable_place()->mutable_failure() = to_message(error);
    } else {
      job.interruption = "another program took its GPUs or their memory";
      message.set_cancel(id);
    }
  }
  job.node->link->outbox().send(message);
}

void Cluster::on_ended(const std::string& id, Running& job, const v1::JobEvent& event) {
  const v1::JobState state = event.ended().state();
  if (state == v1::JOB_STATE_CANCELLED && !policy_.is_private) {
    const std::string& node = job.node->link->name();
    requeue(id,
            job.interruption.empty() ? fmt::format("its node, {}, was stopped", node)
                                     : job.interruption,
            /*node_lost=*/false);
  } else if (jobs_->record(id, event)) {
    spdlog::info("job {} ended: {}", id, name_of(state));
  } else {
    fail(Kind::kInvalid, "job {} cannot end as {} now.", id, name_of(state));
  }
  job.node->ledger.drop(id);
  running_.erase(id);
  wake_scheduler();
}

/// Ends the job instead if it must not run again.
void Cluster::requeue(const std::string& id, const std::string& reason, bool node_lost) {
  const v1::Job job = jobs_->get(id);
  v1::JobEvent event;
  if (job.cancel_requested()) {
    event = ending_with({Kind::kCancelled, "cancelled"});
  } else if (policy_.is_private) {
    event = ending_with({Kind::kFailed, "the job's node was lost."});
  } else if (node_lost && job.lost_nodes() + 1 >= kMostLostNodes) {
    event = ending_with(
        {Kind::kFailed,
         fmt::format("{}, and that has now happened {} times while this job ran. If the job took "
                     "the host's memory, dmesg there will say.",
                     reason, kMostLostNodes)});
  } else {
    artifacts_->remove_result(id);
    event.mutable_requeued()->set_reason(reason);
    event.mutable_requeued()->set_node_lost(node_lost);
  }
  jobs_->record(id, event);
  spdlog::info("job {} {}", id,
               event.has_ended() ? "ended: " + name_of(event.ended().state())
                                 : "is queued again: " + reason);
}

void Cluster::wake_scheduler() {
  nudged_ = true;
  changed_.notify_all();
}

/// A trainer sends its next part only after it has everyone's last, so rounds cannot mix.
void Cluster::on_rendezvous(Running& job, const v1::Rendezvous& part) {
  if (part.parts_size() != 1) return;
  job.rendezvous[part.rank()] = part.parts(0);
  if (std::ssize(job.rendezvous) < job.staffing.order().spec().trainers()) return;
  v1::JoinResponse message;
  message.mutable_rendezvous()->set_job_id(part.job_id());
  for (const auto& [rank, bytes] : job.rendezvous) message.mutable_rendezvous()->add_parts(bytes);
  job.rendezvous.clear();
  job.node->link->outbox().send(message);
}

void Cluster::stop(const std::string& id, const Running& job) {
  v1::JoinResponse message;
  message.set_cancel(id);
  job.node->link->outbox().send(message);
}

}  // namespace millrace
