#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/features/row_table.h"

/// Each of these queues its work on the compute stream. All addresses are the GPU's.
namespace millrace::gpu {

/// Copies row i of `from` to row `places[i]` of `to`.
void scatter_rows(const std::byte* from, std::span<const std::uint32_t> places,
                  std::uint64_t row_bytes, std::byte* to);

/// Adds to `*hits` the number of `rows` that the cache holds.
void count_hits(RowCache cache, std::span<const std::uint32_t> rows, std::uint64_t* hits);

}  // namespace millrace::gpu
