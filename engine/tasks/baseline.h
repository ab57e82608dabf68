#pragma once

#include "engine/tasks/task.h"

namespace millrace {

/// What the trivial model gets on a split.
struct Baseline {
  Metrics metrics = {};
  Metric judged = kLoss;  ///< The one that a model is held against. The loss means none.
  double margin = 0;  ///< How much better in it a model that has learnt nothing gets, once in 20.

  /// For links of one type. In `metrics`, the suggestions are the most popular targets.
  Metrics adamic_adar = {};

  /// What it predicts, in words.
  std::string_view name(const Task& task) const {
    return judges_suggestions(judged) ? "the most popular targets" : task.baseline;
  }

  /// Absent if the split cannot tell.
  std::optional<bool> beaten_by(const Metrics& model) const;
};

/// Only the labels of `outcomes` count. It judges by `selected`, or where the luck in that is not
/// known, by ROC AUC or the task's first metric.
Baseline measure_baseline(const Objective& objective, std::span<Outcome> outcomes,
                          std::span<const float> guess, Metric selected);

}  // namespace millrace
