#include "engine/features/quantize.h"

#include <atomic>
#include <cmath>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/dataset/feature_type.h"

namespace millrace {
namespace {

/// One fewer than lie between -127 and 127, since the zero is rounded.
constexpr double kInt8Steps = 253;

struct ColumnRanges {
  explicit ColumnRanges(std::uint64_t width)
      : least(width, INFINITY), most(width, -INFINITY), fraction(width) {}

  /// NaN fails every comparison, and so changes nothing.
  void add(std::span<const float> row) {
    for (std::size_t c = 0; c < row.size(); ++c) {
      least[c] = std::min(least[c], row[c]);
      most[c] = std::max(most[c], row[c]);
      fraction[c] = std::max(fraction[c], std::abs(row[c] - nearest(row[c])));
    }
  }

  void add(const ColumnRanges& other) {
    for (std::size_t c = 0; c < least.size(); ++c) {
      least[c] = std::min(least[c], other.least[c]);
      most[c] = std::max(most[c], other.most[c]);
      fraction[c] = std::max(fraction[c], other.fraction[c]);
    }
  }

  /// As `rint` below 2^22, which a compiler for plain x86-64 would not put in vectors.
  static float nearest(float value) { return (value + 0x1.8p23F) - 0x1.8p23F; }

  std::vector<float> least;
  std::vector<float> most;
  std::vector<float> fraction;  ///< The furthest that a value is from a whole number.
};

void for_each_run_of_rows(const RowReader& table, const std::stop_token& stop,
                          const std::function<void(std::uint64_t, std::span<const float>)>& use) {
  for_each_chunk(table.rows, ceil_div(std::uint64_t{1} << 17, table.width), stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   std::vector<float> values(count * table.width);
                   table.read(first, values);
                   use(first, values);
                 });
}

/// The scales, and then the zeros.
std::vector<float> scales_for(const ColumnRanges& ranges) {
  const std::size_t width = ranges.least.size();
  std::vector<float> scales(2 * width);
  for (std::size_t c = 0; c < width; ++c) {
    const double least = std::isfinite(ranges.least[c]) ? ranges.least[c] : 0;
    const double spread = std::max(0.0, ranges.most[c] - least);
    double scale = spread > 0 ? spread / kInt8Steps : std::abs(least);
    if (ranges.fraction[c] == 0 && spread <= kInt8Steps && std::abs(least) < 0x1p22) scale = 1;
    scales[c] = std::max(static_cast<float>(scale), 0x1p-100F);
    scales[width + c] = static_cast<float>(std::ceil(-127 - least / scales[c]));
  }
  return scales;
}

/// Looks at up to 1,024 evenly spaced rows.
void refuse_outliers(const RowReader& table, const ColumnRanges& ranges,
                     std::span<const float> scales) {
  const std::uint64_t rows =
      std::min({table.rows, std::uint64_t{1024}, (std::uint64_t{1} << 24) / table.width});
  std::vector<float> sample(rows * table.width);
  for (std::uint64_t i = 0; i < rows; ++i)
    table.read(i * table.rows / rows, std::span(sample).subspan(i * table.width, table.width));
  std::vector<float> values;
  for (std::size_t c = 0; c < table.width; ++c) {
    values.clear();
    for (std::size_t at = c; at < sample.size(); at += table.width) {
      if (sample[at] != 0 && !std::isnan(sample[at])) values.push_back(sample[at]);
    }
    if (values.size() < 100) continue;
    std::ranges::sort(values);
    const float low = values[values.size() / 20];
    const float high = values[values.size() - 1 - values.size() / 20];
    if (high == low || high - low >= scales[c] || high - low < std::abs(high) / 1000) continue;
    fail(
        Kind::kInvalid,
        "int8 cannot hold column {} (counting from 0) of {}. It reaches from {} to {}, and nine "
        "tenths of it, from {} to {}, would round alike.\nClip its outliers or take its logarithm, "
        "or use --feature-dtype f16.",
        commas(c), table.name, ranges.least[c], ranges.most[c], low, high);
  }
}

}  // namespace

std::uint64_t quantize(const RowReader& table, const WriteBytes& write,
                       const std::stop_token& stop) {
  const std::size_t width = table.width;
  ColumnRanges ranges(width);
  std::mutex mutex;
  for_each_run_of_rows(table, stop, [&](std::uint64_t /*first*/, std::span<const float> values) {
    ColumnRanges own(width);
    for (; !values.empty(); values = values.subspan(width)) own.add(values.first(width));
    const std::scoped_lock lock(mutex);
    ranges.add(own);
  });
  const std::vector<float> scales = scales_for(ranges);
  refuse_outliers(table, ranges, scales);

  std::atomic<std::uint64_t> missing = 0;
  for_each_run_of_rows(table, stop, [&](std::uint64_t first, std::span<const float> values) {
    std::vector<std::int8_t> levels(values.size());
    for (std::size_t at = 0; at < values.size(); at += width) {
      for (std::size_t c = 0; c < width; ++c) {
        const float level = values[at + c] / scales[c] + scales[width + c];
        const float kept = ColumnRanges::nearest(std::clamp(level, -127.0F, 127.0F));
        levels[at + c] = static_cast<std::int8_t>(std::isnan(kept) ? kMissingInt8 : kept);
      }
    }
    missing += std::ranges::count(levels, kMissingInt8);
    write(first * width, std::as_bytes(std::span(levels)));
  });
  write(round_up(table.rows * width, sizeof(float)), std::as_bytes(std::span(scales)));
  return missing;
}

void quantize(const RowReader& table, std::span<std::byte> out, const std::stop_token& stop) {
  const auto copy = [&](std::uint64_t offset, std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, out.subspan(offset).begin());
  };
  quantize(table, copy, stop);
}

}  // namespace millrace
