#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

// A job's state machine:
//
//   queued ──assigned──► loading ──loaded──► running ──ended──► succeeded
//      ▲────── requeued ────┴───────────────────┘
//
// `ended` also leads from any of the first three to failed or cancelled. Nothing follows it.

/// Brings `job` up to date with `event`. This is the only way that a job's state changes.
/// Returns false, and changes nothing, for an event that the job's state does not allow.
bool apply_event(const v1::JobEvent& event, v1::Job& job);

bool is_final(v1::JobState state);

/// Whether a job in this state has a node agent.
bool is_active(v1::JobState state);

/// "queued", "running", "succeeded" and so on.
std::string name_of(v1::JobState state);

/// The error to fail the job with, if it may not recover from one more fault.
std::optional<Error> out_of_restarts(const v1::Job& job, const std::string& fault);

/// The event that ends a job with `error`: as cancelled if that is its kind, and else as failed.
v1::JobEvent ending_with(const Error& error);

/// Every state that a job can be in.
std::vector<v1::JobState> job_states();

/// Only a worker has a device.
inline bool is_worker(const v1::Process& process) {
  return !process.device().empty();
}

// How long trainer 0 has to finish its batch and save its work, once its job is stopping or
// rolling back. A server's --stop-seconds replaces the second.
constexpr std::chrono::seconds kGraceAfterFailure{3};
constexpr std::chrono::seconds kGraceAfterCancel{10};

/// The longest that a job takes to stop.
constexpr std::chrono::seconds stop_timeout(std::chrono::seconds grace = kGraceAfterCancel) {
  return grace + std::chrono::seconds(2);
}

}  // namespace millrace
