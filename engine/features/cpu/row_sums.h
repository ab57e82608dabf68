#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "engine/features/row_table.h"

namespace millrace {

/// Lists of a table's rows: list i is `rows[offsets[i]]` up to `rows[offsets[i + 1]]`.
struct RowLists {
  std::span<const std::uint32_t> offsets;
  const std::uint32_t* rows = nullptr;
  bool fetched = false;  ///< The rows are in the core's cache already.

  /// Lists `first` up to `first + count`.
  RowLists slice(std::size_t first, std::size_t count) const {
    return {offsets.subspan(first, count + 1), rows, fetched};
  }
};

/// Asks for a row's cache lines, into the second-level cache.
inline void prefetch_row(const RowTable& table, std::uint32_t index) {
  const std::span row = table.bytes_of(index);
  for (std::size_t at = 0; at < row.size(); at += kCacheLine) __builtin_prefetch(&row[at], 0, 2);
  __builtin_prefetch(&row.back(), 0, 2);
}

// The kernels read rows straight from the table, prefetching ahead, and add them in f32 in list
// order, so their results do not depend on the instruction set or on how the lists are sliced.

/// For each list i, writes the mean of its rows (zero if it has none) followed by row `selves[i]`:
/// `2 * table.width` values a list.
void mean_and_self_rows(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                        float* out);

/// The means alone, `stride` values apart.
void mean_rows(const RowTable& table, RowLists lists, std::size_t stride, float* out);

/// Rows of `width` values in memory, `stride` apart.
struct StridedRows {
  const float* values;
  std::size_t width;
  std::size_t stride;
};

/// For each list, writes the sum of `weights[e]` times row `lists.rows[e]`, or with `adds` adds it.
/// It does not prefetch.
void weighted_row_sums(StridedRows rows, RowLists lists, const float* weights, bool adds,
                       float* out);

}  // namespace millrace
