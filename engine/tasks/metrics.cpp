#include "engine/tasks/metrics.h"

#include <algorithm>
#include <cmath>

namespace millrace {
namespace {

/// Averages each measure over the columns that have it.
class Average {
 public:
  void add(Metric which, double value) {
    sums_.at(which) += value;
    ++counts_.at(which);
  }

  Metrics result() const {
    Metrics means;
    for (std::size_t i = 0; i < means.size(); ++i) {
      if (counts_.at(i) > 0) means.at(i) = sums_.at(i) / counts_.at(i);
    }
    return means;
  }

 private:
  std::array<double, kMetricNames.size()> sums_{};
  std::array<double, kMetricNames.size()> counts_{};
};

struct Confusion {
  double hits = 0;
  double prediction = 0;
  double truths = 0;

  void add_f1(Metric which, Average& average) const {
    if (prediction + truths > 0) average.add(which, 2 * hits / (prediction + truths));
  }
};

void add_classes(std::uint64_t classes, std::span<const Outcome> outcomes, Average& average) {
  std::vector<Confusion> by_class(classes);
  for (const Outcome& outcome : outcomes) {
    const auto truth = static_cast<std::size_t>(outcome.label);
    const auto prediction = static_cast<std::size_t>(
        classes == 2 ? static_cast<float>(outcome.prediction > 0) : outcome.prediction);
    ++by_class.at(prediction).prediction;
    ++by_class.at(truth).truths;
    by_class[truth].hits += prediction == truth ? 1 : 0;
    average.add(kAccuracy, prediction == truth ? 1 : 0);
  }
  for (const Confusion& each : by_class) each.add_f1(kMacroF1, average);
}

/// The areas under the two curves, the second as average precision. Equal scores are one step of
/// both. With `ranks`, also the measures of each positive's rank among the negatives, in which an
/// equal one counts half.
void add_rankings(std::vector<Outcome> outcomes, bool ranks, Average& average) {
  std::ranges::sort(outcomes, std::greater(), &Outcome::prediction);
  const auto all_true = static_cast<double>(std::ranges::count(outcomes, 1.0F, &Outcome::label));
  const double all_false = static_cast<double>(outcomes.size()) - all_true;
  if (all_true == 0 || all_false == 0) return;
  std::array<double, kMetricNames.size()> sums{};
  double trues = 0;
  double falses = 0;
  for (auto first = outcomes.begin(); first != outcomes.end();) {
    const auto last = std::find_if(first + 1, outcomes.end(), [&](const Outcome& each) {
      return each.prediction != first->prediction;
    });
    const auto new_trues =
        static_cast<double>(std::ranges::count(first, last, 1.0F, &Outcome::label));
    const double new_falses = static_cast<double>(last - first) - new_trues;
    const double above = falses + new_falses / 2;
    trues += new_trues;
    falses += new_falses;
    sums[kRocAuc] += new_trues * (1 - above / all_false);
    sums[kPrAuc] += new_trues * trues / (trues + falses);
    sums[kMrr] += new_trues / (1 + above);
    for (const auto& [which, k] :
         {std::pair(kHitsAt1, 1), {kHitsAt10, 10}, {kHitsAt50, 50}, {kHitsAt100, 100}})
      sums.at(which) += falses < k ? new_trues : 0;
    first = last;
  }
  for (const Metric which : {kRocAuc, kPrAuc, kMrr, kHitsAt1, kHitsAt10, kHitsAt50, kHitsAt100}) {
    if (ranks || which <= kPrAuc) average.add(which, sums.at(which) / all_true);
  }
}

std::vector<Outcome> column_of(std::span<const Outcome> outcomes, std::uint64_t column,
                               std::uint64_t width) {
  std::vector<Outcome> known;
  for (std::uint64_t i = column; i < outcomes.size(); i += width) {
    if (!std::isnan(outcomes[i].label)) known.push_back(outcomes[i]);
  }
  return known;
}

void add_labels(std::uint64_t labels, std::span<const Outcome> outcomes, Average& average) {
  Confusion all;
  for (std::uint64_t label = 0; label < labels; ++label) {
    std::vector<Outcome> known = column_of(outcomes, label, labels);
    Confusion own;
    for (const Outcome& outcome : known) {
      const double prediction = outcome.prediction > 0 ? 1 : 0;
      own = {own.hits + prediction * outcome.label, own.prediction + prediction,
             own.truths + outcome.label};
      average.add(kAccuracy, prediction == outcome.label ? 1 : 0);
    }
    all = {all.hits + own.hits, all.prediction + own.prediction, all.truths + own.truths};
    own.add_f1(kMacroF1, average);
    add_rankings(std::move(known), /*ranks=*/false, average);
  }
  all.add_f1(kMicroF1, average);
}

void add_errors(const Objective& objective, std::span<const Outcome> outcomes, Average& average) {
  for (std::uint64_t column = 0; column < objective.outputs; ++column) {
    const std::vector<Outcome> known = column_of(outcomes, column, objective.outputs);
    if (known.empty()) continue;
    double distances = 0;
    double squares = 0;
    for (const Outcome& outcome : known) {
      const double error =
          (double{outcome.prediction} - outcome.label) * objective.deviations.at(column);
      distances += std::abs(error);
      squares += error * error;
    }
    average.add(kMae, distances / static_cast<double>(known.size()));
    average.add(kRmse, std::sqrt(squares / static_cast<double>(known.size())));
  }
}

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
  if (objective.task != Task::kClassification || objective.outputs == 2 || which == kLoss)
    return std::nullopt;
  // Guessing at random gives each class some F1, and the commonest class gives only one any.
  const double chance = std::max(baseline, 1 / static_cast<double>(objective.outputs));
  return chance - baseline + kDeviations * std::sqrt(chance * (1 - chance) / count);
}

}  // namespace

std::vector<Metric> metrics_of(Task task, std::uint64_t outputs) {
  if (task == Task::kMultilabel) return {kRocAuc, kPrAuc, kMicroF1, kMacroF1, kAccuracy, kLoss};
  if (task == Task::kRegression) return {kRmse, kMae, kLoss};
  if (task == Task::kLink)
    return {kRocAuc, kPrAuc, kMrr, kHitsAt1, kHitsAt10, kHitsAt50, kHitsAt100, kLoss};
  if (outputs == 2) return {kAccuracy, kMacroF1, kRocAuc, kPrAuc, kLoss};
  return {kAccuracy, kMacroF1, kLoss};
}

Metrics compute_metrics(const Objective& objective, std::span<const Outcome> outcomes) {
  Average average;
  const Task task = objective.task;
  if (task == Task::kClassification) add_classes(objective.outputs, outcomes, average);
  if (task == Task::kMultilabel) add_labels(objective.outputs, outcomes, average);
  if (task == Task::kRegression) add_errors(objective, outcomes, average);
  if (task == Task::kLink || (task == Task::kClassification && objective.outputs == 2)) {
    std::vector ranked(outcomes.begin(), outcomes.end());
    if (objective.positive == 0) {
      for (Outcome& outcome : ranked) outcome = {-outcome.prediction, 1 - outcome.label};
    }
    add_rankings(std::move(ranked), /*ranks=*/task == Task::kLink, average);
  }
  return average.result();
}

std::vector<float> baseline_prediction(const Objective& objective, const Labels& truth,
                                       std::span<const NodeId> nodes) {
  if (objective.task == Task::kClassification) {
    const std::vector<std::uint64_t> counts =
        count_classes(truth.classes, objective.outputs, nodes);
    return {static_cast<float>(std::ranges::max_element(counts) - counts.begin())};
  }
  std::vector<float> guess(objective.targets_each());
  if (objective.task == Task::kMultilabel) {
    // A label's weight is below 1 where most nodes have it.
    std::ranges::transform(balanced_weights(objective, truth, nodes), guess.begin(),
                           [](float weight) { return 1 - weight; });
  }
  return guess;
}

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
       {selected, kRocAuc, metrics_of(objective.task, objective.outputs).front()}) {
    const std::optional<double> trivial = metrics.at(which);
    if (const auto margin =
            trivial ? chance_margin(which, *trivial, objective, outcomes) : std::nullopt)
      return {metrics, which, *margin};
  }
  return {metrics};
}

}  // namespace millrace
