#include "services/coordinator/attempt.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "engine/dataset/fingerprint.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"

namespace millrace {
namespace {

int rank_of(const v1::JobEvent& decision) {
  if (decision.has_requeued()) return 0;
  return decision.ended().state() == v1::JOB_STATE_SUCCEEDED ? 2 : 1;
}

v1::JobEvent requeued(const std::string& reason, bool fault = false) {
  v1::JobEvent event;
  event.mutable_requeued()->set_reason(reason);
  event.mutable_requeued()->set_fault(fault);
  return event;
}

Fingerprint fingerprint_of(const v1::Ready& ready) {
  return {ready.fingerprint().begin(), ready.fingerprint().end()};
}

}  // namespace

Attempt::Attempt(const v1::Job& job, std::vector<Part> parts, JobTable& jobs, v1::Process self,
                 bool may_requeue)
    : id_(job.id()),
      spec_(job.spec()),
      parts_(std::move(parts)),
      jobs_(&jobs),
      self_(std::move(self)),
      may_requeue_(may_requeue),
      furthest_step_(job.checkpoint_step()) {}

Attempt::Part* Attempt::part_on(const NodeLink& node) {
  const auto found = std::ranges::find_if(
      parts_, [&](const Part& part) { return part.node && part.node->link.get() == &node; });
  return found == parts_.end() ? nullptr : &*found;
}

bool Attempt::is_whole() const {
  return std::ranges::none_of(parts_, &Part::ended);
}

std::string Attempt::on_node(const Part& part, const std::string& text) const {
  return parts_.size() == 1 ? text : fmt::format("on {}, {}", part.node->link->name(), text);
}

void Attempt::on_report(const NodeLink& node, const v1::JoinRequest::Report& report) {
  Part* const part = part_on(node);
  if (!part || part->ended) return;
  part->progress = report.progress();
  part->all_waiting = report.all_waiting();
  sum_progress();
  if (report.event().has_ended()) {
    on_ended(*part, report.event());
    return;
  }
  if (report.has_event()) record(*part, report.event());
  if (decision_) return;
  update_placement(*part, report);
  if (report.has_fault()) {
    v1::Fault fault = report.fault();
    fault.set_reason(on_node(*part, fault.reason()));
    on_fault(fault);
  } else if (report.has_ready()) {
    part->ready = report.ready();
    on_ready();
  } else {
    watch_for_deadlock();
  }
}

void Attempt::sum_progress() {
  v1::Progress sum = parts_.front().progress;
  for (const Part& part : std::span(parts_).subspan(1)) {
    add_work(part.progress.samplers(), *sum.mutable_samplers());
    add_work(part.progress.trainers(), *sum.mutable_trainers());
    sum.set_queue_depth(sum.queue_depth() + part.progress.queue_depth());
  }
  batches_ = sum.trainers().batches();
  jobs_->set_progress(id_, sum);
}

/// Only host 0's events are the job's. The others add their processes, output and warnings.
void Attempt::record(Part& part, v1::JobEvent event) {
  const std::string& node = part.node->link->name();
  if (event.has_planned()) part.placer.on_plan(event.planned());
  if (event.has_process()) {
    event.mutable_process()->set_node(node);
  } else if (event.has_rebalanced()) {
    event.mutable_rebalanced()->set_node(node);
  } else if (event.has_output()) {
    event.set_output(on_node(part, event.output()));
  } else if (event.has_warning()) {
    if (std::ranges::count(jobs_->get(id_).warnings(), event.warning()) > 0) return;
  } else if (!is_leader(part)) {
    return;
  }
  if (!jobs_->record(id_, event)) return;
  if (event.checkpointed().steps() > furthest_step_) {
    furthest_step_ = event.checkpointed().steps();
    faults_since_.clear();
  }
  if (event.has_planned()) {
    *event.mutable_process() = self_;
    jobs_->record(id_, event);
  }
}

/// Changes the part's workers if it asks for that or its progress calls for it.
void Attempt::update_placement(Part& part, const v1::JoinRequest::Report& report) {
  Ledger& ledger = part.node->ledger;
  const Offer& offer = part.node->offer;
  const int others_ports = ledger.total().ports - ledger.of(id_).ports;
  part.placer.set_room(ledger.of(id_).bytes() + ledger.unclaimed(offer),
                       offer.ports ? std::optional(*offer.ports - others_ports) : std::nullopt);
  v1::JoinResponse message;
  try {
    if (report.has_placement_request()) {
      part.placer.place_again(report.placement_request());
      ledger.set(id_, part.placer.claim());
      *message.mutable_place() = part.placer.order();
      message.mutable_place()->set_spare_bytes(ledger.unclaimed(offer));
    } else if (const auto samplers = part.placer.on_progress(report.progress())) {
      spdlog::info("job {} has {}: {}", id_, counted(samplers->devices_size(), "sampler"),
                   samplers->reason());
      ledger.set(id_, part.placer.claim());
      *message.mutable_samplers() = *samplers;
      message.mutable_samplers()->set_spare_bytes(ledger.unclaimed(offer));
    } else {
      return;
    }
  } catch (const Error& error) {
    decide(may_requeue_ ? requeued("another program took its GPUs or their memory")
                        : ending_with(error));
    return;
  }
  part.node->link->outbox().send(message);
}

void Attempt::on_ready() {
  if (!std::ranges::all_of(parts_, [](const Part& part) { return part.ready.has_value(); })) return;
  const v1::Ready first = parts_.front().ready.value_or(v1::Ready());
  for (Part& part : parts_) {
    const Fingerprint other = fingerprint_of(std::exchange(part.ready, {}).value_or(first));
    const std::optional<std::string> differing = first_difference(fingerprint_of(first), other);
    if (!differing) continue;
    decide(ending_with({Kind::kInvalid,
                        fmt::format("the copies of {} on {} and on {} differ in their {}. Copy the "
                                    "dataset to both again.",
                                    spec_.dataset(), parts_.front().node->link->name(),
                                    part.node->link->name(), *differing)}));
    return;
  }
  constexpr double kLongestDelay = 30;
  const int outages = faults_since_[v1::Fault::CAUSE_NETWORK];
  v1::JoinResponse message;
  message.mutable_begin()->set_job_id(id_);
  message.mutable_begin()->set_steps(first.steps());
  if (outages > 1)
    message.mutable_begin()->set_delay_seconds(std::min(kLongestDelay, std::ldexp(1, outages - 2)));
  begun_ = true;
  batches_at_begin_ = batches_;
  rendezvous_.clear();
  broadcast(message);
}

void Attempt::on_fault(const v1::Fault& fault) {
  constexpr int kMostOwnFaults = 3;
  // It follows from the one that is being dealt with.
  if (fault.rollback() && !begun_) return;
  const v1::Job job = jobs_->get(id_);
  if (++faults_since_[fault.cause()] == kMostOwnFaults && fault.cause() == v1::Fault::CAUSE_OWN) {
    decide(
        ending_with({Kind::kFailed, fmt::format("{}\nThat makes {} such faults with no work saved "
                                                "between them, so another restart would not help.",
                                                fault.reason(), kMostOwnFaults)}));
  } else if (const std::optional<Error> error = out_of_restarts(job, fault.reason())) {
    decide(ending_with(*error));
  } else if (fault.rollback() && !is_whole()) {
    decide(requeued(fault.reason(), /*fault=*/true));
  } else {
    v1::JobEvent event;
    event.mutable_restarted()->set_reason(fault.reason());
    event.mutable_restarted()->set_rollback(fault.rollback());
    jobs_->record(id_, event);
    spdlog::info("job {} recovers: {}", id_, fault.reason());
    if (fault.rollback()) begun_ = false;
    v1::JoinResponse message;
    message.mutable_restart()->set_job_id(id_);
    message.mutable_restart()->set_restarts(job.restarts() + 1);
    message.mutable_restart()->set_rollback(fault.rollback());
    broadcast(message);
  }
}

/// A worker that is at fault is found by its node agent. This finds the job in which none is.
void Attempt::watch_for_deadlock() {
  // Connecting the trainers takes longer than a step.
  constexpr double kStartingFactor = 5;
  const bool moved = std::exchange(batches_at_last_poll_, batches_) != batches_;
  const bool stuck = begun_ && !moved && std::ranges::all_of(parts_, [](const Part& part) {
                       return part.all_waiting || part.ended;
                     });
  const double seconds = deadlock_.poll(!stuck);
  if (seconds <= spec_.stall_seconds() * (batches_ > batches_at_begin_ ? 1 : kStartingFactor))
    return;
  v1::Fault fault = make_fault(
      fmt::format("every worker has waited for another for {}.{}", human_seconds(seconds),
                  parts_.size() > 1 ? " Can the hosts reach one another on their "
                                      "--collective-interface?"
                                    : ""),
      v1::Fault::CAUSE_NETWORK);
  fault.set_rollback(true);
  on_fault(fault);
}

/// A trainer sends its next part only after it has everyone's last, so rounds cannot mix.
void Attempt::on_rendezvous(const NodeLink& node, const v1::Rendezvous& sent) {
  const Part* const part = part_on(node);
  if (!part || !begun_ || sent.parts_size() != 1) return;
  const std::int64_t trainers = part->placer.order().spec().trainers();
  rendezvous_[static_cast<int>((part - parts_.data()) * trainers + sent.rank())] = sent.parts(0);
  if (std::ssize(rendezvous_) < std::ssize(parts_) * trainers) return;
  v1::JoinResponse message;
  message.mutable_rendezvous()->set_job_id(id_);
  for (const auto& [rank, bytes] : rendezvous_) message.mutable_rendezvous()->add_parts(bytes);
  rendezvous_.clear();
  broadcast(message);
}

void Attempt::on_ended(Part& part, const v1::JobEvent& event) {
  part.ended = true;
  const v1::JobState state = event.ended().state();
  if (state == v1::JOB_STATE_FAILED) {
    const Error error = from_message(event.ended().failure());
    v1::JobEvent decision = ending_with({error.kind(), on_node(part, error.what())});
    if (error.kind() == Kind::kDiskFull && may_requeue_) {
      decision = requeued(on_node(part, error.what()));
      decision.mutable_requeued()->set_disk_full(true);
    }
    decide(decision);
  } else if (state == v1::JOB_STATE_CANCELLED) {
    // A stop that somebody asked for has been decided by now.
    const std::string reason = fmt::format(
        "its node, {}, could not exchange files with the coordinator", part.node->link->name());
    decide(may_requeue_ ? requeued(reason, /*fault=*/true) : event);
  } else if (is_leader(part)) {
    decide(event);
  } else if (!begun_) {
    decide(requeued("a host had finished when the others had to start again"));
  }
}

void Attempt::on_node_gone(const NodeLink& node, const v1::JobEvent::Requeued& cause) {
  Part* const part = part_on(node);
  if (!part) return;
  part->node = nullptr;
  if (std::exchange(part->ended, true)) return;
  v1::JobEvent event;
  *event.mutable_requeued() = cause;
  decide(event);
}

void Attempt::interrupt(const std::string& reason) {
  decide(requeued(reason));
}

void Attempt::decide(const v1::JobEvent& decision) {
  if (decision_ && rank_of(decision) <= rank_of(*decision_)) return;
  decision_ = decision;
  v1::JoinResponse message;
  message.mutable_stop()->set_job_id(id_);
  if (decision.ended().has_failure())
    *message.mutable_stop()->mutable_failure() = decision.ended().failure();
  broadcast(message);
}

void Attempt::broadcast(const v1::JoinResponse& message) const {
  for (const Part& part : parts_) {
    if (!part.ended) part.node->link->outbox().send(message);
  }
}

std::optional<v1::JobEvent> Attempt::outcome() const {
  return std::ranges::all_of(parts_, &Part::ended) ? decision_ : std::nullopt;
}

}  // namespace millrace
