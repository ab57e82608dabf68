#include "scoring/column_drift.h"

#include <cmath>
#include <map>
#include <numeric>

#include "engine/features/row_sample.h"

namespace millrace {
namespace {

constexpr std::size_t kMostWatched = 200;
constexpr std::size_t kBins = 10;
constexpr double kRemembered = 1000;
constexpr double kFewestRows = 95;  // A hundred, as they have faded.

std::vector<double> commonest(const std::vector<double>& codes) {
  std::map<double, std::size_t> counts;
  for (const double code : codes) ++counts[code];
  std::vector<double> ranked;
  for (const auto& [code, count] : counts) {
    if (100 * count >= codes.size()) ranked.push_back(code);
  }
  std::ranges::stable_sort(ranked, std::greater(), [&](double code) { return counts[code]; });
  ranked.resize(std::min(ranked.size(), kBins));
  std::ranges::sort(ranked);
  return ranked;
}

std::vector<double> deciles(std::vector<double> values) {
  std::ranges::sort(values);
  std::vector<double> marks;
  for (std::size_t i = 1; i < kBins && !values.empty(); ++i)
    marks.push_back(values[i * values.size() / kBins]);
  // Or the ones of a flag that is mostly set would share a bin with its zeros.
  if (!values.empty()) marks.insert(marks.begin(), values.front());
  marks.erase(std::ranges::unique(marks).begin(), marks.end());
  return marks;
}

}  // namespace

double ColumnDrift::Watched::value_in(std::span<const double> row) const {
  const std::span values = row.subspan(column->first, column->width);
  if (values.size() == 1) return values[0];
  if (column->one_hot) return static_cast<double>(std::ranges::find(values, 1) - values.begin());
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

std::size_t ColumnDrift::Watched::bin_of(double value) const {
  if (std::isnan(value)) return marks.size() + 1;
  const auto found = std::ranges::lower_bound(marks, value);
  if (is_category && (found == marks.end() || *found != value)) return marks.size();
  return found - marks.begin();
}

bool ColumnDrift::Watched::is_unseen(double value) const {
  if (std::isnan(value) || column->width > 1) return false;
  if (encoder->method == Encoder::kOneHot) return !std::ranges::binary_search(known_codes, value);
  return encoder->method == Encoder::kCurve &&
         (value < encoder->from.front() || value > encoder->from.back());
}

ColumnDrift::ColumnDrift(const Encoding& encoding, const Dataset& table, std::optional<Time> until,
                         std::uint64_t hidden)
    : encoding_(&encoding) {
  for (std::uint64_t left = encoding.inputs(); const Encoder& encoder : encoding.encoders) {
    if (std::exchange(left, left - encoder.inputs()) <= hidden) break;
    if (encoder.reads_graph() || watched_.size() == kMostWatched) continue;
    const Column& column = column_at(encoding.columns, encoder.first);
    if (column.kind == ColumnKind::kDate || column.first != encoder.first) continue;
    Watched& each = watched_.emplace_back(&column, &encoder,
                                          column.one_hot || encoder.method == Encoder::kOneHot);
    for (std::size_t i = 0; i < encoder.categories.size(); ++i)
      each.known_codes.push_back(encoder.code(i));
    std::ranges::sort(each.known_codes);
  }
  if (watched_.empty()) return;
  const RowSample sample(encoding, table, until);
  for (Watched& each : watched_) {
    std::vector<double> values(sample.rows());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = each.value_in(sample.row(i));
    std::vector<double> known = values;
    std::erase_if(known, [](double value) { return std::isnan(value); });
    each.marks = each.is_category ? commonest(known) : deciles(std::move(known));
    each.counts = each.expected = std::vector<double>(each.marks.size() + 2);
    for (const double value : values)
      each.expected[each.bin_of(value)] += 1 / static_cast<double>(values.size());
  }
}

void ColumnDrift::observe(std::span<const double> row) {
  constexpr double kKept = 1 - 1 / kRemembered;
  const std::scoped_lock lock(mutex_);
  rows_ = kKept * rows_ + 1;
  for (Watched& each : watched_) {
    const double value = each.value_in(row);
    // Without the floor, a count would fade into the slow subnormal numbers.
    for (double& count : each.counts) count = std::max(kKept * count, 1e-9);
    ++each.counts[each.bin_of(value)];
    each.unseen = (each.unseen < 1e-9 ? 0 : kKept * each.unseen) + (each.is_unseen(value) ? 1 : 0);
  }
}

std::vector<ColumnDrift::Figures> ColumnDrift::figures() const {
  constexpr double kLeastShare = 0.001;  // An empty bin would make the index infinite.
  const std::scoped_lock lock(mutex_);
  std::vector<Figures> all;
  if (rows_ < kFewestRows) return all;
  for (const Watched& each : watched_) {
    Figures& figures =
        all.emplace_back(each.column - encoding_->columns.data(), 0, each.unseen / rows_);
    for (std::size_t bin = 0; bin < each.counts.size(); ++bin) {
      const double now = std::max(each.counts[bin] / rows_, kLeastShare);
      const double then = std::max(each.expected[bin], kLeastShare);
      figures.stability += (now - then) * std::log(now / then);
    }
  }
  return all;
}

}  // namespace millrace
