#include "engine/features/row_sample.h"

#include <algorithm>
#include <cmath>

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

RowSample::RowSample(const Encoding& encoding, const Dataset& dataset) : width_(encoding.values()) {
  constexpr std::uint64_t kMostValues = 1 << 21;
  constexpr std::uint64_t kMostRows = 1 << 17;
  constexpr std::uint64_t kRuns = 64;
  const std::uint64_t nodes = dataset.shape.nodes;
  const std::uint64_t wanted =
      std::clamp(kMostValues / std::max<std::uint64_t>(1, width_), kRuns, kMostRows);
  const std::uint64_t runs = nodes <= wanted ? 1 : kRuns;
  length_ = std::min(nodes, wanted) / runs;
  const RawRows rows(encoding, dataset, "the job");
  values_.resize(runs * length_ * width_);
  for (std::uint64_t run = 0; run < runs; ++run) {
    starts_.push_back(runs == 1 ? 0 : (nodes - length_) * run / (runs - 1));
    rows.read(starts_.back(), std::span(values_).subspan(run * length_ * width_, length_ * width_));
  }
}

std::vector<double> RowSample::log_degrees(const Dataset& relation) const {
  std::vector<double> found;
  for (const std::uint64_t first : starts_) {
    (relation.wide_offsets()
         ? add_log_degrees<std::uint64_t>
         : add_log_degrees<std::uint32_t>)(relation.offsets(), first, length_, found);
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
