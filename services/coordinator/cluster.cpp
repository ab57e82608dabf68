#include "services/coordinator/cluster.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "base/text.h"
#include "base/version.h"
#include "services/api/job_json.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"

namespace millrace {
namespace {

constexpr std::size_t kMostNodes = 256;

Offer offer_of(const NodeLink& node, const v1::Survey& survey) {
  return {node.hello().cores(),
          survey.has_worker_ports() ? std::optional(survey.worker_ports()) : std::nullopt,
          survey.memory_bytes(), survey.free_bytes()};
}

}  // namespace

Cluster::Cluster(Policy policy, JobTable& jobs, const Artifacts& artifacts, NodeRegistry& registry,
                 v1::Process self)
    : policy_(std::move(policy)),
      jobs_(&jobs),
      artifacts_(&artifacts),
      registry_(&registry),
      self_(std::move(self)),
      nodes_due_(Clock::now() + std::chrono::milliseconds(1500)),
      has_served_(!jobs.counts().empty()) {
  const JobTable::Page interrupted =
      jobs.list({v1::JOB_STATE_LOADING, v1::JOB_STATE_RUNNING}, INT64_MAX, INT32_MAX - 1);
  for (const v1::Job& job : interrupted.jobs)
    outcomes_[job.id()].mutable_requeued()->set_reason("the coordinator was restarted");
  store_outcomes();
  if (!policy_.is_private)
    watcher_ = std::jthread([this](const std::stop_token& stop) { watch_nodes(stop); });
}

std::shared_ptr<NodeLink> Cluster::join(const v1::JoinRequest::Hello& hello,
                                        const std::string& peer, std::function<void()> hang_up) {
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
  // A private node agent has no other to turn to, and starts the GPUs' driver only when it is first
  // asked.
  const std::chrono::seconds timeout(policy_.is_private ? 30 : 3);
  std::string name = hello.name();
  for (int copy = 2; members_.contains(name); ++copy)
    name = fmt::format("{}-{}", hello.name(), copy);
  const auto node = members_[name].link =
      std::make_shared<NodeLink>(name, hello, timeout, std::move(hang_up));
  v1::JoinResponse message;
  message.mutable_welcome()->set_name(name);
  message.mutable_welcome()->set_data_root(policy_.data_root.native());
  message.mutable_welcome()->set_stop_seconds(policy_.stop_grace.count());
  node->outbox().send(message);
  spdlog::info("node {} joined, with {}", name, counted(hello.cores(), "core"));
  registry_->on_join(name, hello, peer);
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
  members_.at(node.name()).reported = true;
  // At once, since the other hosts' trainers are about to miss this one's, and that is no fault.
  if (message.has_leaving()) {
    for (const std::string& id : members_.at(node.name()).ledger.job_ids())
      running_.at(id).interrupt(fmt::format("its node, {}, was stopped", node.name()));
  }
  const v1::JoinRequest::Report& report = message.report();
  if (const auto job = running_.find(message.rendezvous().job_id()); job != running_.end())
    job->second.on_rendezvous(node, message.rendezvous());
  if (const auto job = running_.find(report.job_id()); job != running_.end()) {
    job->second.on_report(node, report);
    retire_if_over(report.job_id());
    if (const auto outcome = outcomes_.find(report.job_id()); outcome != outcomes_.end()) {
      store_outcome(outcome->first, outcome->second);
      outcomes_.erase(outcome);
    }
  }
  if (report.event().has_placed()) wake_scheduler();  // It may have given GPUs back.
}

/// An agent that has jobs reports ten times a second.
void Cluster::watch_nodes(const std::stop_token& stop) {
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex_);
  while (!sleeper.wait_for(lock, stop, std::chrono::milliseconds(250),
                           [&] { return stop.stop_requested(); })) {
    for (auto& [name, member] : members_) {
      const bool alive = std::exchange(member.reported, false) || member.ledger.job_ids().empty();
      const std::chrono::duration<double> silence(member.silence.poll(alive));
      if (silence <= policy_.node_timeout) continue;
      spdlog::warn("dropping node {}: it has been silent for {}", name,
                   human_seconds(silence.count()));
      member.reported = true;
      member.link->drop();
    }
  }
}

void Cluster::leave(NodeLink& node, bool dropped) {
  node.close();
  v1::JobEvent::Requeued cause;
  cause.set_reason(dropped ? "the coordinator could not store its reports"
                           : fmt::format("its node, {}, was lost", node.name()));
  cause.set_node_lost(!dropped);
  cause.set_fault(!dropped);
  const std::scoped_lock lock(mutex_);
  for (const std::string& id : members_.at(node.name()).ledger.job_ids()) {
    running_.at(id).on_node_gone(node, cause);
    retire_if_over(id);
  }
  members_.erase(node.name());
  registry_->on_leave(node.name(), /*lost=*/!dropped && !node.left_cleanly());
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

std::optional<std::string> Cluster::lacking(const HostPlacement& placement) const {
  const std::scoped_lock lock(mutex_);
  return lacking_now(placement);
}

std::optional<std::string> Cluster::lacking_now(const HostPlacement& placement) const {
  const NodeLink& node = *placement.node.link;
  // An agent is not ready from before it is taken off the list.
  if (draining_ || !node.ready()) return "a node that is not stopping";
  return members_.at(node.name())
      .ledger.lacking(placement.placer.claim(), offer_of(node, placement.node.survey), node.name());
}

std::optional<std::string> Cluster::lacking_disk(const std::string& id,
                                                 DiskWaits::FreeBytes of_nodes) {
  of_nodes[""] = artifacts_->free_bytes();
  const std::scoped_lock lock(mutex_);
  return disk_waits_.lacking(id, of_nodes);
}

std::optional<std::string> Cluster::start(const std::string& id,
                                          std::vector<HostPlacement> placements) {
  const std::vector<std::uint64_t> checkpoints = artifacts_->checkpoints(id);
  const std::scoped_lock lock(mutex_);
  v1::JobEvent event;
  v1::JobEvent::Assigned& assigned = *event.mutable_assigned();
  for (const HostPlacement& placement : placements) {
    if (std::optional<std::string> lack = lacking_now(placement)) return lack;
    assigned.add_nodes(placement.node.link->name());
  }
  assigned.set_node(assigned.nodes(0));
  *assigned.mutable_spec() = placements.front().placer.order().spec();
  if (!jobs_->record(id, event)) return std::nullopt;

  const v1::Job job = jobs_->get(id);
  std::vector<Attempt::Part> parts;
  for (HostPlacement& placement : placements) {
    Member& member = members_.at(placement.node.link->name());
    member.offer = offer_of(*member.link, placement.node.survey);
    const Claim claim = placement.placer.claim();
    v1::JoinResponse message;
    v1::Order& order = *message.mutable_start() = placement.placer.order();
    order.set_attempt(job.attempt());
    order.set_host(static_cast<int>(parts.size()));
    order.set_restarts(job.restarts());
    order.set_earlier_model(job.has_model());
    order.mutable_checkpoints()->Assign(checkpoints.begin(), checkpoints.end());
    order.set_spare_bytes(std::min(member.ledger.unclaimed(member.offer), member.offer.free_bytes) -
                          member.ledger.added_by(claim));
    member.ledger.set(id, claim);
    member.link->outbox().send(message);
    parts.push_back({&member, std::move(placement.placer)});
  }
  running_.try_emplace(id, job, std::move(parts), *jobs_, self_, !policy_.is_private);
  spdlog::info("job {} starts on {}", id, fmt::join(job.nodes(), ", "));
  return std::nullopt;
}

void Cluster::cancel(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto running = running_.find(id);
  if (running == running_.end()) {
    if (jobs_->record(id, ending_with({Kind::kCancelled, "cancelled"})))
      spdlog::info("job {} ended: cancelled", id);
    outcomes_.erase(id);
    disk_waits_.forget(id);
    wake_scheduler();
  } else if (!jobs_->get(id).cancel_requested()) {
    v1::JobEvent event;
    event.mutable_cancelling();
    jobs_->record(id, event);
    running->second.interrupt("it was cancelled");
  }
}

void Cluster::store_outcomes() {
  const std::scoped_lock lock(mutex_);
  for (auto next = outcomes_.begin(); next != outcomes_.end(); next = outcomes_.erase(next))
    store_outcome(next->first, next->second);
}

void Cluster::notify() {
  const std::scoped_lock lock(mutex_);
  wake_scheduler();
}

void Cluster::await_notice(const std::stop_token& stop, Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, stop, deadline, [&] { return notified_; });
  notified_ = false;
}

void Cluster::drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
  changed_.notify_all();
  for (auto& [id, job] : running_) job.interrupt("the coordinator was stopped");
  changed_.wait_for(lock, stop_timeout(policy_.stop_grace), [&] { return running_.empty(); });
}

/// Its claims stay to the last, so that no later job takes an agent that it will want back.
void Cluster::retire_if_over(const std::string& id) {
  const std::optional<v1::JobEvent> outcome = running_.at(id).outcome();
  if (!outcome) return;
  outcomes_[id] = *outcome;
  if (outcome->requeued().disk_full())
    disk_waits_.begin(id, outcome->requeued().reason(), {{"", artifacts_->free_bytes()}});
  for (auto& [name, member] : members_) member.ledger.drop(id);
  running_.erase(id);
  wake_scheduler();
}

/// Ends a job that would be queued again, if it must not run again.
void Cluster::store_outcome(const std::string& id, v1::JobEvent outcome) {
  v1::Job job = jobs_->get(id);
  if (outcome.has_requeued()) {
    const v1::JobEvent::Requeued cause = outcome.requeued();
    const std::optional<Error> error = out_of_restarts(job, cause.reason() + ".");
    if (job.cancel_requested()) {
      outcome = ending_with({Kind::kCancelled, "cancelled"});
    } else if (policy_.is_private) {
      outcome = ending_with({Kind::kFailed, "the job's node was lost."});
    } else if (cause.fault() && error) {
      outcome = ending_with(*error);
    }
  }
  artifacts_->remove_partial(id);
  if (outcome.has_requeued()) artifacts_->remove_result(id);
  // Host 0 wrote the result, and knows only its own share of the work.
  if (outcome.has_ended() && job.nodes_size() > 1 && apply_event(outcome, job))
    artifacts_->amend_result(id, result_json(job));
  jobs_->record(id, outcome);
  if (outcome.has_ended()) disk_waits_.forget(id);
  spdlog::info("job {} {}", id,
               outcome.has_ended() ? "ended: " + name_of(outcome.ended().state())
                                   : "is queued again: " + outcome.requeued().reason());
}

void Cluster::wake_scheduler() {
  notified_ = true;
  changed_.notify_all();
}

}  // namespace millrace
