#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>

#include "base/file.h"
#include "engine/features/row_table.h"
#include "engine/graph/graph.h"

namespace millrace {

/// Writes a row to `out` as a cache holds it, from the table's own cache if that has it. A value
/// that `load_features` would have refused is refused here; `file` is for the message.
void copy_row(const RowTable& table, std::uint32_t row, std::byte* out, const Path& file);

/// Fills `out` with as many of the hottest rows as it holds, reading the table in order.
void fill_cache(const RowTable& table, std::span<const std::uint32_t> ranks,
                std::span<std::byte> out, const Path& file, const std::stop_token& stop);

/// How many of the rows are in the cache.
std::uint64_t count_hits(const RowCache& cache, std::span<const NodeId> rows);

}  // namespace millrace
