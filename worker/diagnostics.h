#pragma once

#include <span>
#include <string>

#include "artifacts/model_card.h"
#include "store/examples.h"
#include "worker/link_ranking.h"

namespace millrace {

/// A split that has just been evaluated.
struct EvaluatedSplit {
  Phase phase = Phase::kTest;
  std::span<const Outcome> outcomes;     ///< Those of all its batches, in order.
  std::span<const float> logit_offsets;  ///< As from `calibration`.
  const LinkRanking* ranking = nullptr;
};

/// Where the model errs, as JSON for a report. docs/evaluating.md has its keys.
std::string diagnose(const JobConfig& config, const SharedJob& job, const Objective& objective,
                     const JobFacts& facts, const EvaluatedSplit& split);

}  // namespace millrace
