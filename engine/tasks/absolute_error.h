#pragma once

#include "engine/tasks/regression.h"

namespace millrace {

/// A regression by the absolute error, which predicts medians.
struct AbsoluteError : Regression {
  constexpr AbsoluteError() : Regression("absolute_error", LabelKind::kValues, "the mean") {}

  static auto loss(const auto& batch) {
    const auto error = batch.outputs.sub(batch.labels);
    batch.set_loss(error.abs().mul_(batch.share));
    return error.sign_().mul_(batch.share);
  }

  std::vector<Metric> metrics(std::uint64_t /*outputs*/) const override {
    return {kMae, kRmse, kLoss};
  }
};

inline constexpr AbsoluteError kAbsoluteError;

}  // namespace millrace
