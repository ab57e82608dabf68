#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/features/row_table.h"

/// Each of these only queues its work. All addresses are the GPU's.
namespace millrace::gpu {

/// Copies row i of `from` to row `places[i]` of `to`, on the compute stream.
void scatter_rows(const std::byte* from, std::span<const std::uint32_t> places,
                  std::uint64_t row_bytes, std::byte* to);

/// What one batch's reads of a table come to. It starts as zeros.
struct ReadCounts {
  std::uint64_t hits;
  std::uint64_t fetched;  ///< The distinct rows among the others.
};

struct Fetch {
  static constexpr std::uint32_t kNoPlace = UINT32_MAX;

  RowTable table;  ///< The host's pinned one. Its cache has only the ranks.
  std::byte* out;
  std::uint32_t first;     ///< The number that kernels know the first row of `out` by.
  std::uint64_t room;      ///< In rows.
  std::uint32_t* places;   ///< For each of the table's rows. kNoPlace before and after.
  std::uint32_t* missing;  ///< One for each row of `out`.
  ReadCounts* counts;
};

/// On the copy stream, copies each row that the cache lacks to `out`, once, and changes the `reads`
/// in place to ranks and to rows of `out`.
void fetch_missing_rows(const Fetch& fetch, std::span<const std::span<std::uint32_t>> reads);

}  // namespace millrace::gpu
