#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/tasks/task.h"

namespace millrace {

enum Metric : std::uint8_t {
  kLoss,
  kAccuracy,
  kMacroF1,
  kMicroF1,
  kRocAuc,
  kPrAuc,
  kRmse,
  kMae,
  kMrr,
  kHitsAt1,
  kHitsAt10,
  kHitsAt50,
  kHitsAt100
};
constexpr std::array<std::string_view, 13> kMetricNames{
    "loss", "accuracy", "macro_f1", "micro_f1", "roc_auc", "pr_auc",  "rmse",
    "mae",  "mrr",      "hits@1",   "hits@10",  "hits@50", "hits@100"};

/// One that the data leaves undefined is absent, as is ROC AUC where every node is negative.
using Metrics = std::array<std::optional<double>, kMetricNames.size()>;

constexpr bool lower_is_better(Metric metric) {
  return metric == kLoss || metric == kRmse || metric == kMae;
}

/// Those that a task reports. The first is the one that it selects by, unless told otherwise.
std::vector<Metric> metrics_of(Task task, std::uint64_t outputs);

/// What the model said for one target. `prediction` is the class, or with two classes the second's
/// logit less the first's; and else the logit or the value.
struct Outcome {
  float prediction = 0;
  float label = 0;  ///< NaN if there is none.
};

/// All but the loss, from `Objective::targets_each` outcomes for each example. Those of a
/// multi-label task and a regression are averaged over its columns. A link is ranked among all the
/// false pairs.
Metrics compute_metrics(const Objective& objective, std::span<const Outcome> outcomes);

/// What the trivial model says for each of an example's targets, having seen these training nodes:
/// the commonest class, each label's commoner value, or the mean.
std::vector<float> baseline_prediction(const Objective& objective, const Labels& labels,
                                       std::span<const NodeId> nodes);

/// "the commonest class".
constexpr std::string_view baseline_name(Task task) {
  constexpr std::array<std::string_view, kTaskNames.size()> kNames{
      "the commonest class", "each label's commoner value", "the mean", "one score for every pair"};
  return kNames.at(static_cast<std::size_t>(task));
}

/// What the trivial model gets on a split.
struct Baseline {
  Metrics metrics = {};
  Metric judged = kLoss;  ///< The one that a model is held against. The loss means none.
  double margin = 0;  ///< How much better in it a model that has learnt nothing gets, once in 20.

  /// Absent if the split cannot tell.
  std::optional<bool> beaten_by(const Metrics& model) const;
};

/// Only the truths of `outcomes` count. It judges by `selected`, or where the luck in that is not
/// known, by ROC AUC or the task's first measure.
Baseline measure_baseline(const Objective& objective, std::span<Outcome> outcomes,
                          std::span<const float> guess, Metric selected);

}  // namespace millrace
