#include "engine/features/gather.h"

#include <cstring>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "engine/features/read_ahead.h"

namespace millrace {

void copy_rows(const RowTable& table, std::span<const std::uint32_t> rows, FeatureType type,
               std::byte* out) {
  constexpr std::uint64_t kBytesAhead = 8 * kKiB;
  const std::uint64_t bytes = table.row_bytes();
  const std::size_t ahead = std::clamp<std::uint64_t>(kBytesAhead / bytes, 1, 32);
  const std::size_t width = table.width;
  const bool rounds = table.read_as == FeatureType::kF16 || type == FeatureType::kF16;
  std::vector<Half> halves(rounds ? width : 0);
  std::vector<float> wide(halves.size());
  if (table.on_disk) start_reading(table, rows);
  for (std::size_t i = 0; i < rows.size(); ++i, out += width * size_of(type)) {
    if (i + ahead < rows.size()) {
      const std::byte* const later = table.row(rows[i + ahead]);
      for (std::uint64_t at = 0; at < std::min(bytes, kBytesAhead); at += kCacheLine)
        __builtin_prefetch(later + at, 0, 2);
      __builtin_prefetch(later + bytes - 1, 0, 2);
    }
    const std::byte* row = table.row(rows[i]);
    FeatureType has = table.stored;
    if (has == FeatureType::kInt8 && type == FeatureType::kF16) {
      decode_row(std::exchange(has, FeatureType::kF32), row, table.scales, wide);
      row = std::as_bytes(std::span(wide)).data();
    }
    if (has == FeatureType::kF32 && rounds) {
      to_half({reinterpret_cast<const float*>(row), width}, halves);
      row = std::as_bytes(std::span(halves)).data();
      has = FeatureType::kF16;
    }
    if (has == type) {
      std::memcpy(out, row, width * size_of(type));
    } else {
      decode_row(has, row, table.scales, {reinterpret_cast<float*>(out), width});
    }
  }
}

}  // namespace millrace
