#include "services/common/job_state.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "services/common/messages.h"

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
    case v1::JobEvent::kEpoch:
    case v1::JobEvent::kSaved:
      return move(state == v1::JOB_STATE_RUNNING, state);
    case v1::JobEvent::kProcess:
    case v1::JobEvent::kWarning:
    case v1::JobEvent::kOutput:
    case v1::JobEvent::kCancelling:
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

void retire_samplers(int kept, v1::Job& job) {
  auto& processes = *job.mutable_processes();
  const auto retired = [&](const v1::Process& process) {
    return process.role() == "sampler" && process.rank() >= kept;
  };
  processes.erase(std::ranges::remove_if(processes, retired).begin(), processes.end());
}

/// The model stays, until the next attempt saves one.
void start_over(const v1::JobEvent::Requeued& cause, v1::Job& job) {
  job.set_restarts(job.restarts() + 1);
  if (cause.node_lost()) job.set_lost_nodes(job.lost_nodes() + 1);
  job.clear_node();
  job.clear_start_time();
  job.clear_processes();
  job.clear_progress();
  job.clear_rebalances();
}

}  // namespace

bool apply_event(const v1::JobEvent& event, v1::Job& job) {
  const v1::JobState state = next_state(job.state(), event);
  if (state == kIllegal) return false;
  job.set_state(state);
  if (event.has_assigned()) {
    job.set_node(event.assigned().node());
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
  if (event.has_rebalanced()) {
    job.set_rebalances(job.rebalances() + 1);
    retire_samplers(event.rebalanced().samplers(), job);
  }
  if (event.has_process()) *job.add_processes() = event.process();
  if (event.has_warning()) job.add_warnings(event.warning());
  if (event.has_saved()) *job.mutable_model() = event.saved();
  if (event.has_cancelling()) job.set_cancel_requested(true);
  if (event.has_requeued()) start_over(event.requeued(), job);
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

v1::JobEvent ending_with(const Error& error) {
  v1::JobEvent event;
  const bool cancelled = error.kind() == Kind::kCancelled;
  event.mutable_ended()->set_state(cancelled ? v1::JOB_STATE_CANCELLED : v1::JOB_STATE_FAILED);
  if (!cancelled) *event.mutable_ended()->mutable_failure() = to_message(error);
  return event;
}

}  // namespace millrace
