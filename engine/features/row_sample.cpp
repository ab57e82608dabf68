#include "engine/features/row_sample.h"

#include <algorithm>
#include <cmath>

#include "engine/dataset/periods.h"
#include "engine/features/raw_rows.h"

namespace millrace {
namespace {

template <class Offset>
void add_log_degrees(const InputFile& file, std::uint64_t first, std::uint64_t count,
                     std::vector<double>& out) {
  std::vector<Offset> offsets(count + 1);
  file.read(first, std::span(offsets));
  for (std::uint64_t i = 0; i < count; ++i)
    out.push_back(std::log1p(static_cast<double>(offsets[i + 1] - offsets[i])));
}

}  // namespace

RowSample::RowSample(const Encoding& encoding, const Dataset& dataset, std::optional<Time> until)
    : width_(encoding.values()) {
  constexpr std::uint64_t kMostValues = 1 << 21;
  constexpr std::uint64_t kMostRows = 1 << 17;
  constexpr std::uint64_t kRuns = 64;
  const Time end = until.value_or(kLatestTime);
  const InputFile* const times = until ? dataset.find(arrays::kRowTimes) : nullptr;
  const std::uint64_t nodes = times ? period_until(*times, end).count : dataset.shape.nodes;
  const std::uint64_t wanted =
      std::clamp(kMostValues / std::max<std::uint64_t>(1, width_), kRuns, kMostRows);
  const std::uint64_t runs = nodes <= wanted ? 1 : kRuns;
  const std::uint64_t length = std::min(nodes, wanted) / runs;
  rows_ = runs * length;
  for (std::uint64_t run = 0; run < runs; ++run)
    runs_.push_back({runs == 1 ? 0 : (nodes - length) * run / (runs - 1), length});
  if (times) skip_later_rows(*times, end);
  const RawRows rows(encoding, dataset, "the job");
  values_.resize(rows_ * width_);
  for (std::span rest(values_); const auto [first, count] : runs_) {
    rows.read(first, rest.first(count * width_));
    rest = rest.subspan(count * width_);
  }
}

/// Turns runs that count only the rows up to that time into runs of the table.
void RowSample::skip_later_rows(const InputFile& times, Time until) {
  const std::vector<Run> wanted = std::exchange(runs_, {});
  auto run = wanted.begin();
  std::uint64_t place = 0;
  for_each_time(times, [&](std::uint64_t first, std::span<const Time> chunk) {
    for (std::uint64_t row = first; row < first + chunk.size(); ++row) {
      if (chunk[row - first] > until) continue;
      while (run != wanted.end() && place >= run->first + run->count) ++run;
      if (run == wanted.end() || place++ < run->first) continue;
      if (runs_.empty() || runs_.back().first + runs_.back().count != row)
        runs_.push_back({row, 0});
      ++runs_.back().count;
    }
  });
}

std::vector<double> RowSample::log_degrees(const Dataset& relation) const {
  std::vector<double> found;
  for (const auto [first, count] : runs_) {
    (relation.wide_offsets()
         ? add_log_degrees<std::uint64_t>
         : add_log_degrees<std::uint32_t>)(relation.offsets(), first, count, found);
  }
  return found;
}

std::vector<double> RowSample::known(std::uint64_t place) const {
  std::vector<double> found;
  for (std::uint64_t i = place; i < values_.size(); i += width_) {
    if (std::isfinite(values_[i])) found.push_back(values_[i]);
  }
  return found;
}

}  // namespace millrace
