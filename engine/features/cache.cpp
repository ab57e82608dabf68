#include "engine/features/cache.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"
#include "engine/dataset/feature_type.h"
#include "engine/features/load.h"
#include "engine/features/read_ahead.h"

namespace millrace {
namespace {

bool usable(const RowTable& table, const std::byte* row) {
  if (table.stored == FeatureType::kF32) {
    const std::span values(reinterpret_cast<const float*>(row), table.width);
    return find_unusable(values, table.read_as) == values.size();
  }
  if (table.stored == FeatureType::kInt8)
    return std::memchr(row, static_cast<std::uint8_t>(kMissingInt8), table.width) == nullptr;
  constexpr Half kInfinity = 0x7C00;
  Half largest = 0;
  for (const Half value : std::span(reinterpret_cast<const Half*>(row), table.width)) {
    largest = std::max<Half>(largest, value & 0x7FFF);
  }
  return largest < kInfinity;
}

}  // namespace

void copy_row(const RowTable& table, std::uint32_t row, std::byte* out, const Path& file) {
  if (const std::byte* const cached = table.cached_row(row)) {
    std::memcpy(out, cached, table.cached_row_bytes());
    return;
  }
  const std::byte* const from = table.row(row);
  if (!usable(table, from)) check_row(table, row, file);
  if (table.stored == table.cached_as()) {
    std::memcpy(out, from, table.row_bytes());
  } else {
    to_half({reinterpret_cast<const float*>(from), table.width},
            {reinterpret_cast<Half*>(out), table.width});
  }
}

void fill_cache(const RowTable& table, std::span<const std::uint32_t> ranks,
                std::span<std::byte> out, const Path& file, const std::stop_token& stop) {
  const std::uint64_t rows = out.size() / table.cached_row_bytes();
  for_each_chunk(ranks.size(), 4096, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<std::uint32_t> wanted;
    for (std::uint64_t row = first; row < first + count; ++row) {
      if (ranks[row] < rows) wanted.push_back(row);
    }
    start_reading(table, wanted);
    for (const std::uint32_t row : wanted)
      copy_row(table, row, &out[ranks[row] * table.cached_row_bytes()], file);
  });
}

std::uint64_t count_hits(const RowCache& cache, std::span<const NodeId> rows) {
  if (cache.rows == 0) return 0;
  return std::ranges::count_if(rows, [&](NodeId row) { return cache.holds(row); });
}

}  // namespace millrace
