#pragma once

#include "engine/tasks/task.h"

namespace millrace {

/// Several yes-or-no labels for each node, by the logistic loss.
struct Multilabel : Task {
  constexpr Multilabel() : Task("multilabel", LabelKind::kFlags, "each label's commoner value") {}

  static auto loss(const auto& batch) {
    const auto& logits = batch.outputs;
    const auto pull =
        batch.class_weights.defined() ? batch.labels.mul(batch.class_weights) : batch.labels;
    const auto push = batch.labels.neg().add_(1);
    batch.set_loss(
        softplus(logits.neg()).mul_(pull).addcmul_(softplus(logits), push).mul_(batch.share));
    return logits.sigmoid().mul_(push.add_(pull)).sub_(pull).mul_(batch.share);
  }

  std::vector<Metric> metrics(std::uint64_t /*outputs*/) const override {
    return {kRocAuc, kPrAuc, kMicroF1, kMacroF1, kAccuracy, kLoss};
  }

  void evaluate(const Objective& objective, std::span<const Outcome> outcomes,
                MetricMeans& means) const override {
    means.add_flags(objective.outputs, outcomes);
  }

  std::vector<float> baseline_prediction(const Objective& objective, const Labels& all,
                                         std::span<const NodeId> nodes) const override {
    // A label's weight is below 1 where most nodes have it.
    std::vector<float> logits = balanced_weights(objective, all, nodes);
    for (float& logit : logits) logit = 1 - logit;
    return logits;
  }

  std::vector<Output> outputs() const override {
    return {Output::kProbabilities, Output::kEmbeddings, Output::kRaw};
  }
};

inline constexpr Multilabel kMultilabel;

}  // namespace millrace
