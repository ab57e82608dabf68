#pragma once

#include "engine/tasks/task.h"

namespace millrace {

/// One or more numbers for each node, by the squared error.
struct Regression : Task {
  constexpr Regression() : Task("regression", LabelKind::kValues, "the mean") {}
  using Task::Task;

  static auto loss(const auto& batch) {
    const auto error = batch.outputs.sub(batch.labels);
    batch.set_loss(error.square().mul_(batch.share));
    return error.mul_(batch.share).mul_(2);
  }

  std::vector<Metric> metrics(std::uint64_t /*outputs*/) const override {
    return {kRmse, kMae, kLoss};
  }

  void evaluate(const Objective& objective, std::span<const Outcome> outcomes,
                MetricMeans& means) const override {
    means.add_errors(objective.deviations, outcomes);
  }

  std::vector<Output> outputs() const override {
    return {Output::kValues, Output::kEmbeddings, Output::kRaw};
  }
};

inline constexpr Regression kRegression;

}  // namespace millrace
