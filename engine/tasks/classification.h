#pragma once

#include <algorithm>

#include "engine/tasks/task.h"

namespace millrace {

/// One class for each node, by cross-entropy.
struct Classification : Task {
  constexpr Classification() : Task("classification", LabelKind::kClass, "the commonest class") {}

  static auto loss(const auto& batch) {
    const auto& logits = batch.outputs;
    auto log_softmax = batch.scratch();
    _log_softmax_out(log_softmax, logits, 1, /*half_to_float=*/false);
    // A test example of a class without an output is wrong, and has the loss of the least likely.
    const auto labels = batch.learns ? batch.labels
                                     : batch.labels.where(batch.labels.lt(logits.size(1)),
                                                          logits.argmin(1, /*keepdim=*/true));
    auto weights = batch.class_weights;
    if (weights.defined()) weights = weights.index_select(0, labels.view(-1)).unsqueeze(1);
    const auto losses = log_softmax.gather(1, labels).neg_();
    batch.set_loss(weights.defined() ? losses.mul_(weights) : losses);
    const auto chosen = logits.argmax(1, /*keepdim=*/true);
    batch.set_correct(chosen.eq(batch.labels));
    if (!batch.learns) {
      batch.set_predictions(logits.size(1) == 2 ? logits.select(1, 1).sub(logits.select(1, 0))
                                                : chosen);
      return log_softmax;
    }
    // The gradient is softmax less one-hot. It is taken in place, as with many classes it is large.
    log_softmax.exp_().scatter_(1, batch.labels, -1, "add");
    if (weights.defined()) log_softmax.mul_(weights);
    return log_softmax;
  }

  std::vector<Metric> metrics(std::uint64_t outputs) const override {
    if (outputs == 2) return {kAccuracy, kMacroF1, kRocAuc, kPrAuc, kLoss};
    return {kAccuracy, kMacroF1, kLoss};
  }

  void evaluate(const Objective& objective, std::span<const Outcome> outcomes,
                MetricMeans& means) const override {
    means.add_classes(objective.outputs, outcomes);
    if (objective.outputs != 2) return;
    std::vector ranked(outcomes.begin(), outcomes.end());
    if (objective.positive == 0) {
      for (Outcome& outcome : ranked) outcome = {-outcome.prediction, 1 - outcome.label};
    }
    means.add_rankings(std::move(ranked), /*ranks=*/false);
  }

  std::vector<float> baseline_prediction(const Objective& objective, const Labels& all,
                                         std::span<const NodeId> nodes) const override {
    const std::vector counts = count_classes(all.classes, objective.outputs, nodes);
    return {static_cast<float>(std::ranges::max_element(counts) - counts.begin())};
  }

  std::vector<Output> outputs() const override {
    return {Output::kClasses, Output::kProbabilities, Output::kEmbeddings, Output::kRaw};
  }
};

inline constexpr Classification kClassification;

}  // namespace millrace
