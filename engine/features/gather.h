#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/features/row_table.h"

namespace millrace {

/// Copies those rows to `out`, one after another, as f32 or f16. It does not read the table's
/// cache.
void copy_rows(const RowTable& table, std::span<const std::uint32_t> rows, FeatureType type,
               std::byte* out);

}  // namespace millrace
