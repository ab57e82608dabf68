#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "report/figures.h"

namespace millrace {

struct EvaluationRequest {
  Path run;      ///< Its folder.
  Path dataset;  ///< Empty for the run's.
  bool baselines = false;
  bool importance = false;
  int threads = 1;
  std::optional<std::uint64_t> memory_limit = {};
};

/// Gets each stage's name as it begins, and then the share of it that is done.
using OnProgress = std::function<void(const std::string& stage, double share)>;

/// Measures a run's model on those held-out examples of a dataset that it has not trained on.
/// docs/evaluating.md has the keys of the result.
Figures evaluate(const EvaluationRequest& request, const std::stop_token& stop,
                 const OnProgress& on_progress);

}  // namespace millrace
