#include "engine/features/gather.h"

#include <cstring>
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
  const bool rounds = table.stored == FeatureType::kF32 &&
                      (table.read_as == FeatureType::kF16 || type == FeatureType::kF16);
  std::vector<Half> halves(rounds ? width : 0);
  if (table.on_disk) start_reading(table, rows);
  for (std::size_t i = 0; i < rows.size(); ++i, out += width * size_of(type)) {
    if (i + ahead < rows.size()) {
      const std::byte* const later = table.row(rows[i + ahead]);
      for (std::uint64_t at = 0; at < std::min(bytes, kBytesAhead); at += kCacheLine)
        __builtin_prefetch(later + at, 0, 2);
      __builtin_prefetch(later + bytes - 1, 0, 2);
    }
    const std::byte* row = table.row(rows[i]);
    if (rounds) {
      to_half({reinterpret_cast<const float*>(row), width}, halves);
      row = std::as_bytes(std::span(halves)).data();
    }
    if (type == table.cached_as() || type == FeatureType::kF16) {
      std::memcpy(out, row, width * size_of(type));
    } else {
      to_float({reinterpret_cast<const Half*>(row), width}, {reinterpret_cast<float*>(out), width});
    }
  }
}

}  // namespace millrace
