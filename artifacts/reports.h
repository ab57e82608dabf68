#pragma once

#include <cstdint>
#include <optional>

#include "engine/tasks/baseline.h"
#include "engine/tasks/link_score.h"

namespace millrace {

/// Sums over seeds.
struct Totals {
  double loss = 0;
  double correct = 0;
  double seeds = 0;

  double mean_loss() const { return seeds > 0 ? loss / seeds : 0; }
  double accuracy() const { return seeds > 0 ? correct / seeds : 0; }
  Totals times(double factor) const { return {loss * factor, correct * factor, seeds * factor}; }
};

/// An epoch's figures, over all trainers.
struct EpochReport {
  std::uint64_t epoch = 0;  ///< From 1.
  std::uint64_t steps = 0;  ///< Since the job began.
  double train_loss = 0;
  std::optional<double> train_accuracy;  ///< Of a classification.
  Metrics valid = {};
  bool best = false;  ///< It is the best so far, by the metric that the job selects by.
  double seconds = 0;
  bool stops_early = false;
};

/// Says which weights were set aside, for model.safetensors.
struct SavedModel {
  std::uint64_t epoch = 0;  ///< From 1.
  std::uint64_t steps = 0;
  Metrics valid = {};
  Baseline baseline = {};  ///< Of the validation split. No checkpoint keeps it.

  LinkScore link_score = {};

  bool validated() const { return valid != Metrics(); }
};

}  // namespace millrace
