#include "engine/tasks/baseline.h"

#include <algorithm>
#include <cmath>

namespace millrace {
namespace {

std::optional<double> chance_margin(Metric which, double baseline, const Objective& objective,
                                    std::span<const Outcome> outcomes) {
  constexpr double kDeviations = 2;
  const auto count = static_cast<double>(
      std::ranges::count_if(outcomes, [](const Outcome& each) { return !std::isnan(each.label); }));
  if (which == kRocAuc) {
    const auto ones = static_cast<double>(std::ranges::count(outcomes, 1.0F, &Outcome::label));
    return kDeviations * std::sqrt((count + 1) / (12 * ones * (count - ones)));
  }
  if (which == kRmse || which == kMae) return baseline * (0.005 + kDeviations / count);
  if (objective.task->labels != LabelKind::kClass || objective.outputs == 2 || which == kLoss)
    return std::nullopt;
  // Guessing at random gives each class some F1, and the commonest class gives only one any.
  const double chance = std::max(baseline, 1 / static_cast<double>(objective.outputs));
  return chance - baseline + kDeviations * std::sqrt(chance * (1 - chance) / count);
}

}  // namespace

std::optional<bool> Baseline::beaten_by(const Metrics& model) const {
  const std::optional<double> own = model.at(judged);
  const std::optional<double> trivial = metrics.at(judged);
  if (!own || !trivial) return std::nullopt;
  return (lower_is_better(judged) ? *trivial - *own : *own - *trivial) > margin;
}

Baseline measure_baseline(const Objective& objective, std::span<Outcome> outcomes,
                          std::span<const float> guess, Metric selected) {
  for (std::size_t i = 0; i < outcomes.size(); ++i)
    outcomes[i].prediction = guess[i % guess.size()];
  const Metrics metrics = compute_metrics(objective, outcomes);
  for (const Metric which :
       {selected, kRocAuc, objective.task->metrics(objective.outputs).front()}) {
    const std::optional<double> trivial = metrics.at(which);
    if (const auto margin =
            trivial ? chance_margin(which, *trivial, objective, outcomes) : std::nullopt)
      return {metrics, which, *margin};
  }
  return {metrics};
}

}  // namespace millrace
