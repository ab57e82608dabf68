#include "engine/features/drift.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "engine/features/row_sample.h"

namespace millrace {
namespace {

/// Empty if the column has not drifted.
std::string drift_of(const Encoder& encoder, const RowSample& sample) {
  constexpr double kNotable = 0.25;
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
    for (const std::string& category : encoder.categories) codes.insert(category_code(category));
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

std::vector<std::string> find_drift(const Encoding& encoding, const Dataset& dataset) {
  constexpr std::size_t kMostWarnings = 10;
  constexpr std::uint64_t kFewestRows = 20;
  std::vector<std::string> warnings;
  if (dataset.shape.nodes < kFewestRows) return warnings;
  const RowSample sample(encoding, dataset);
  for (const Encoder& encoder : encoding.encoders) {
    const std::string drift = reads_column(encoder) ? drift_of(encoder, sample) : "";
    if (drift.empty() || warnings.size() == kMostWarnings) continue;
    warnings.push_back(fmt::format(
        "{} of {} is not as it was in training: {}. Check the column, or train a model "
        "on newer data.",
        describe_value(encoding.columns, encoder.first), dataset.folder.native(), drift));
  }
  return warnings;
}

}  // namespace millrace
