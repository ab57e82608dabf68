#include "engine/tasks/metrics.h"

#include <algorithm>
#include <cmath>

namespace millrace {
namespace {

struct Confusion {
  double hits = 0;
  double predicted = 0;
  double labelled = 0;

  void add_f1(Metric which, MetricMeans& means) const {
    if (predicted + labelled > 0) means.add(which, 2 * hits / (predicted + labelled));
  }
};

std::vector<Outcome> column_of(std::span<const Outcome> outcomes, std::uint64_t column,
                               std::uint64_t width) {
  std::vector<Outcome> known;
  for (std::uint64_t i = column; i < outcomes.size(); i += width) {
    if (!std::isnan(outcomes[i].label)) known.push_back(outcomes[i]);
  }
  return known;
}

}  // namespace

Metrics MetricMeans::result() const {
  Metrics means;
  for (std::size_t i = 0; i < means.size(); ++i) {
    if (counts_.at(i) > 0) means.at(i) = sums_.at(i) / counts_.at(i);
  }
  return means;
}

void MetricMeans::add_classes(std::uint64_t classes, std::span<const Outcome> outcomes) {
  std::vector<Confusion> by_class(classes);
  for (const Outcome& outcome : outcomes) {
    const auto label = static_cast<std::size_t>(outcome.label);
    const auto prediction = static_cast<std::size_t>(
        classes == 2 ? static_cast<float>(outcome.prediction > 0) : outcome.prediction);
    // The test may have a class that the model lacks.
    if (label >= by_class.size()) by_class.resize(label + 1);
    ++by_class.at(prediction).predicted;
    ++by_class.at(label).labelled;
    by_class[label].hits += prediction == label ? 1 : 0;
    add(kAccuracy, prediction == label ? 1 : 0);
  }
  for (const Confusion& each : by_class) each.add_f1(kMacroF1, *this);
}

void MetricMeans::add_rankings(std::vector<Outcome> outcomes, bool ranks) {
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
    if (ranks || which <= kPrAuc) add(which, sums.at(which) / all_true);
  }
}

void MetricMeans::add_flags(std::uint64_t columns, std::span<const Outcome> outcomes) {
  Confusion all;
  for (std::uint64_t column = 0; column < columns; ++column) {
    std::vector<Outcome> known = column_of(outcomes, column, columns);
    Confusion own;
    for (const Outcome& outcome : known) {
      const double prediction = outcome.prediction > 0 ? 1 : 0;
      own = {own.hits + prediction * outcome.label, own.predicted + prediction,
             own.labelled + outcome.label};
      add(kAccuracy, prediction == outcome.label ? 1 : 0);
    }
    all = {all.hits + own.hits, all.predicted + own.predicted, all.labelled + own.labelled};
    own.add_f1(kMacroF1, *this);
    add_rankings(std::move(known), /*ranks=*/false);
  }
  all.add_f1(kMicroF1, *this);
}

void MetricMeans::add_errors(std::span<const float> units, std::span<const Outcome> outcomes) {
  for (std::uint64_t column = 0; column < units.size(); ++column) {
    const std::vector<Outcome> known = column_of(outcomes, column, units.size());
    if (known.empty()) continue;
    double distances = 0;
    double squares = 0;
    for (const Outcome& outcome : known) {
      const double error = (double{outcome.prediction} - outcome.label) * units[column];
      distances += std::abs(error);
      squares += error * error;
    }
    add(kMae, distances / static_cast<double>(known.size()));
    add(kRmse, std::sqrt(squares / static_cast<double>(known.size())));
  }
}

}  // namespace millrace
