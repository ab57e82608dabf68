#include "services/api/job_state.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/text.h"
#include "services/api/messages.h"

namespace millrace {
namespace {

constexpr v1::JobState kIllegal = v1::JOB_STATE_UNSPECIFIED;

v1::JobState next_state(v1::JobState state, const v1::JobEvent& event) {
  const auto move = [](bool allowed, v1::JobState next) { return allowed ? next : kIllegal; };
  if (is_final(state)) return kIllegal;
  switch (event.event_case()) {
    case v1::JobEvent::kAssigned:
      return move(state == v1::JOB_STATE_QUEUED, v1::JOB_STATE_LOADING);
    case v1::JobEvent::kPlanned:
    case v1::JobEvent::kPlaced:
      return move(state == v1::JOB_STATE_LOADING, state);
    case v1::JobEvent::kLoaded:
      return move(state == v1::JOB_STATE_LOADING, v1::JOB_STATE_RUNNING);
    case v1::JobEvent::kRebalanced:
    case v1::JobEvent::kCheckpointed:
    case v1::JobEvent::kResumed:
    case v1::JobEvent::kEpoch:
    case v1::JobEvent::kSaved:
    case v1::JobEvent::kPredicted:
      return move(state == v1::JOB_STATE_RUNNING, state);
    case v1::JobEvent::kProcess:
    case v1::JobEvent::kWarning:
    case v1::JobEvent::kOutput:
    case v1::JobEvent::kCancelling:
    case v1::JobEvent::kRestarted:
      return move(is_active(state), state);
    case v1::JobEvent::kRequeued:
      return move(is_active(state), v1::JOB_STATE_QUEUED);
    case v1::JobEvent::kEnded: {
      const v1::JobState end = event.ended().state();
      const bool earned = end != v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_RUNNING;
      return move(is_final(end) && earned, end);
    }
    case v1::JobEvent::EVENT_NOT_SET:
      break;
  }
  return kIllegal;
}

template <class Test>
void forget_processes(v1::Job& job, const Test& gone) {
  auto& processes = *job.mutable_processes();
  processes.erase(std::ranges::remove_if(processes, gone).begin(), processes.end());
}

void on_process(const v1::Process& joined, v1::Job& job) {
  forget_processes(job, [&](const v1::Process& process) {
    return process.role() == joined.role() && process.rank() == joined.rank() &&
           process.node() == joined.node();
  });
  *job.add_processes() = joined;
}

void on_rebalanced(const v1::JobEvent::Rebalanced& change, v1::Job& job) {
  job.set_rebalances(job.rebalances() + 1);
  forget_processes(job, [&](const v1::Process& process) {
    return process.role() == "sampler" && process.node() == change.node() &&
           process.rank() >= change.samplers();
  });
}

void on_restarted(const v1::JobEvent::Restarted& cause, v1::Job& job) {
  job.set_restarts(job.restarts() + 1);
  job.set_faults(job.faults() + 1);
  if (cause.rollback()) forget_processes(job, is_worker);
}

/// The model stays, until the next attempt saves one.
void on_requeued(const v1::JobEvent& event, v1::Job& job) {
  job.set_restarts(job.restarts() + 1);
  if (event.requeued().fault()) job.set_faults(job.faults() + 1);
  if (event.requeued().node_lost()) job.set_lost_nodes(job.lost_nodes() + 1);
  *job.mutable_requeue_time() = event.event_time();
  job.clear_node();
  job.clear_nodes();
  job.clear_start_time();
  job.clear_processes();
  job.clear_progress();
  job.clear_rebalances();
  job.clear_predictions();
}

}  // namespace

bool apply_event(const v1::JobEvent& event, v1::Job& job) {
  const v1::JobState state = next_state(job.state(), event);
  if (state == kIllegal) return false;
  job.set_state(state);
  if (event.has_assigned()) {
    job.set_node(event.assigned().node());
    *job.mutable_nodes() = event.assigned().nodes();
    job.set_attempt(event.sequence());
    *job.mutable_spec() = event.assigned().spec();
    *job.mutable_start_time() = event.event_time();
    job.clear_warnings();
  }
  if (event.has_planned()) {
    *job.mutable_plan() = event.planned();
    job.mutable_warnings()->MergeFrom(event.planned().warnings());
  }
  if (event.has_placed()) {
    *job.mutable_spec() = event.placed().spec();
    *job.mutable_plan() = event.placed().plan();
  }
  if (event.has_rebalanced()) on_rebalanced(event.rebalanced(), job);
  if (event.has_process()) on_process(event.process(), job);
  if (event.has_restarted()) on_restarted(event.restarted(), job);
  if (event.has_checkpointed()) job.set_checkpoint_step(event.checkpointed().steps());
  if (event.has_resumed()) job.set_checkpoint_step(event.resumed());
  if (event.has_warning()) job.add_warnings(event.warning());
  if (event.has_saved()) *job.mutable_model() = event.saved();
  if (event.has_predicted()) *job.mutable_predictions() = event.predicted();
  if (event.has_cancelling()) job.set_cancel_requested(true);
  if (event.has_requeued()) on_requeued(event, job);
  if (event.has_ended()) *job.mutable_end_time() = event.event_time();
  if (event.ended().has_failure()) *job.mutable_failure() = event.ended().failure();
  return true;
}

bool is_final(v1::JobState state) {
  return state == v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_FAILED ||
         state == v1::JOB_STATE_CANCELLED;
}

bool is_active(v1::JobState state) {
  return state == v1::JOB_STATE_LOADING || state == v1::JOB_STATE_RUNNING;
}

std::string name_of(v1::JobState state) {
  if (!v1::JobState_IsValid(state)) return "unknown";  // It is a later release's.
  return absl::AsciiStrToLower(v1::JobState_Name(state)).substr(std::size("JOB_STATE_") - 1);
}

std::optional<Error> out_of_restarts(const v1::Job& job, const std::string& fault) {
  if (std::cmp_less(job.faults(), job.spec().max_restarts())) return std::nullopt;
  return Error(Kind::kFailed,
               fmt::format("{}\nThe job has recovered from {}, and --max-restarts allows no more.",
                           fault, counted(job.faults(), "fault")));
}

v1::JobEvent ending_with(const Error& error) {
  v1::JobEvent event;
  const bool cancelled = error.kind() == Kind::kCancelled;
  event.mutable_ended()->set_state(cancelled ? v1::JOB_STATE_CANCELLED : v1::JOB_STATE_FAILED);
  if (!cancelled) *event.mutable_ended()->mutable_failure() = to_message(error);
  return event;
}

std::vector<v1::JobState> job_states() {
  std::vector<v1::JobState> states;
  for (int number = v1::JOB_STATE_QUEUED; number <= v1::JobState_MAX; ++number)
    states.push_back(static_cast<v1::JobState>(number));
  return states;
}

}  // namespace millrace
