#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/features/row_table.h"

namespace millrace {

/// Lists of a table's rows: list i is `rows[offsets[i]]` up to `rows[offsets[i + 1]]`.
struct RowLists {
  std::span<const std::uint32_t> offsets;
  const std::uint32_t* rows = nullptr;

  /// Lists `first` up to `first + count`.
  RowLists slice(std::size_t first, std::size_t count) const {
    return {offsets.subspan(first, count + 1), rows};
  }
};

// Both kernels read rows straight from the table, prefetching ahead, and add them in f32 in list
// order, so their results do not depend on the instruction set or on how the lists are sliced.

/// For each list i, writes the mean of its rows (zero if it has none) followed by row `selves[i]`:
/// `2 * table.width` values a list.
void mean_and_self_rows(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                        float* out);

/// For each list, writes the sum of `weights[e]` times row `lists.rows[e]`. The table is f32.
void weighted_row_sums(const RowTable& table, RowLists lists, const float* weights, float* out);

}  // namespace millrace
