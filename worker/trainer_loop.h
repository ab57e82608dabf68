#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "artifacts/reports.h"
#include "job/config.h"
#include "store/shared_job.h"
#include "worker/meter.h"

namespace millrace {

/// Only the job's first trainer reports epochs, saves and the test.
struct TrainerHooks {
  /// As Group::allgather.
  std::function<std::vector<std::string>(const std::string&)> allgather;
  std::function<void(const EpochReport&)> on_epoch;
  std::function<void(const SavedModel&)> on_saved;  ///< Without it, no model is saved.
  std::function<void(const Metrics&, const Baseline&)> on_tested;
  std::function<void(std::uint64_t steps, double seconds)> on_checkpoint;
  Warn on_warning;
  std::function<void()> on_refitted = [] {};
  /// Gets what `diagnose` makes of the test. Without it, nothing is diagnosed.
  std::function<void(const std::string& json)> on_diagnosed = {};
  /// Gets the error that will be thrown, before any sum that other hosts are in is cut short.
  std::function<void(const Error&)> on_failure = [](const Error& /*error*/) {};
};

/// Trains, validates and tests, in step with the other ranks, from `job.checkpoint` on.
///
/// The job's first trainer writes the best validation epoch's weights, or without validation the
/// latest, to model.safetensors: after an epoch if five seconds have passed, and however the loop
/// ends. After divergence it saves only weights that were validated. Each host's first trainer
/// writes checkpoints: when they are due, after the last step, and when the loop is cut short.
/// Throws Error{Kind::kCancelled} if the queue is closed first.
void run_trainer(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 Meter& meter, const TrainerHooks& hooks);

}  // namespace millrace
