#pragma once

#include "evaluation/evaluator.h"
#include "report/figures.h"

namespace millrace {

/// How much worse the model gets on that split when each column and each relation is shuffled. The
/// job's features must be in memory, where they are shuffled and put back. docs/evaluating.md has
/// the method and the keys. `on_progress` gets the share that is done.
Figures measure_importance(const JobConfig& config, const SharedJob& job, const JobInputs& inputs,
                           Evaluator& evaluator, Phase phase,
                           const std::function<void(double)>& on_progress);

}  // namespace millrace
