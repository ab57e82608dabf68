#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "worker/job_config.h"
#include "worker/meter.h"
#include "worker/shared_job.h"

namespace millrace {

/// An epoch's figures, over all trainers.
struct EpochReport {
  std::uint64_t epoch = 0;  ///< From 1.
  std::uint64_t steps = 0;  ///< Since the job began.
  double train_loss = 0;
  double train_accuracy = 0;
  std::optional<double> valid_loss;
  std::optional<double> valid_accuracy;
  bool best = false;  ///< Its validation accuracy is the highest so far.
  double seconds = 0;
};

/// Says which weights model.safetensors now holds.
struct SavedModel {
  std::uint64_t epoch = 0;  ///< From 1.
  std::uint64_t steps = 0;
  std::optional<double> valid_accuracy;
};

/// Only rank 0 reports epochs, saves and the test.
struct TrainerHooks {
  /// As Group::allgather.
  std::function<std::vector<std::string>(const std::string&)> allgather;
  std::function<void(const EpochReport&)> on_epoch;
  std::function<void(const SavedModel&)> on_saved;
  std::function<void(double accuracy)> on_tested;
  Warn on_warning;
};

/// Trains, validates and tests, in step with the other ranks.
///
/// Rank 0 writes the best validation epoch's weights, or without validation the latest, to
/// model.safetensors: after an epoch if five seconds have passed, and however the loop ends.
/// After divergence it saves only weights that were validated.
/// Throws Error{Kind::kCancelled} if the queue is closed first.
void run_trainer(const JobConfig& config, const SharedJob& job, const Seat& seat, Meter& meter,
                 const TrainerHooks& hooks);

}  // namespace millrace
