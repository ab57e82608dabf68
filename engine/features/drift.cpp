#include "engine/features/drift.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/features/row_sample.h"

namespace millrace {
namespace {

constexpr double kNotable = 0.25;

/// Returns the seconds by which it has moved. A few stray dates do not count as the latest.
double follow_dates(Encoder& encoder, std::vector<double> dates) {
  std::ranges::sort(dates, std::greater());
  const auto notable = static_cast<std::size_t>(kNotable * static_cast<double>(dates.size()));
  if (dates.empty() || dates[notable] <= encoder.from.back()) return 0;
  const double seconds = dates[dates.size() / 1000] - encoder.from.back();
  for (double& knot : encoder.from) knot += seconds;
  return seconds;
}

/// Empty if the column has not drifted.
std::string drift_of(const Encoder& encoder, const RowSample& sample) {
  const std::vector<double> values = sample.known(encoder.first);
  const auto count = static_cast<double>(values.size());
  const double missing = 1 - count / static_cast<double>(sample.rows());
  if (values.empty() || (missing > kNotable && !encoder.flags_missing))
    return fmt::format("{:.0f}% of the nodes lack it", 100 * missing);
  const auto share = [&](const auto& test) {
    return static_cast<double>(std::ranges::count_if(values, test)) / count;
  };
  if (encoder.method == Encoder::kOneHot) {
    std::set<double> codes;
    for (std::size_t i = 0; i < encoder.categories.size(); ++i) codes.insert(encoder.code(i));
    const double unknown = share([&](double code) { return !codes.contains(code); });
    if (unknown == 1 || (unknown > kNotable && !encoder.other))
      return fmt::format("{:.0f}% of its values are new to the model", 100 * unknown);
  } else if (encoder.method == Encoder::kCurve) {
    const double beyond = share(
        [&](double value) { return value < encoder.from.front() || value > encoder.from.back(); });
    if (beyond > kNotable)
      return fmt::format("{:.0f}% of its values are beyond training's range, and count as its ends",
                         100 * beyond);
  }
  return "";
}

/// An encoder of a column that had nothing to learn from ignores it.
bool reads_column(const Encoder& encoder) {
  if (encoder.method == Encoder::kOneHot) return !encoder.categories.empty();
  return encoder.method == Encoder::kCopy ||
         (encoder.method == Encoder::kCurve && encoder.from.size() > 1);
}

}  // namespace

std::vector<std::string> follow_drift(Encoding& encoding, const Dataset& dataset) {
  constexpr std::size_t kMostWarnings = 10;
  constexpr std::uint64_t kFewestRows = 20;
  std::vector<std::string> warnings;
  if (dataset.shape.nodes < kFewestRows) return warnings;
  const RowSample sample(encoding, dataset);
  for (Encoder& encoder : encoding.encoders) {
    if (!reads_column(encoder)) continue;
    const bool of_dates = encoder.method == Encoder::kCurve &&
                          column_at(encoding.columns, encoder.first).kind == ColumnKind::kDate;
    const double moved = of_dates ? follow_dates(encoder, sample.known(encoder.first)) : 0;
    if (moved > 0 && warnings.size() < kMostWarnings)
      warnings.push_back(fmt::format(
          "the dates in {} of {} end {:.0f} days after training's, so the model reads "
          "them as ages, back from the latest.",
          describe_value(encoding.columns, encoder.first), dataset.title(), moved / 86'400));
    const std::string drift = drift_of(encoder, sample);
    if (drift.empty() || warnings.size() >= kMostWarnings) continue;
    warnings.push_back(
        fmt::format("{} of {} is not as it was in training: {}. Check the column, or train a model "
                    "on newer data.",
                    describe_value(encoding.columns, encoder.first), dataset.title(), drift));
  }
  return warnings;
}

}  // namespace millrace
