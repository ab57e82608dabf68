#include "engine/features/cuda/kernels.h"

#include "engine/gpu/launch.h"

namespace millrace::gpu {

void scatter_rows(const std::byte* from, std::span<const std::uint32_t> places,
                  std::uint64_t row_bytes, std::byte* to) {
  // Two bytes at a time, which divides a row of either type.
  const auto* const in = reinterpret_cast<const Half*>(from);
  auto* const out = reinterpret_cast<Half*>(to);
  const std::uint64_t width = row_bytes / sizeof(Half);
  const std::uint32_t* const place = places.data();
  for_each_cell(places.size(), width, [=] MILLRACE_GPU(std::uint64_t row, std::uint32_t column) {
    out[place[row] * width + column] = in[row * width + column];
  });
}

void count_hits(RowCache cache, std::span<const std::uint32_t> rows, std::uint64_t* hits) {
  // Few enough threads that their additions to one word cost nothing.
  const std::uint64_t count = rows.size();
  const std::uint64_t threads = ceil_div(count, 32);
  const std::uint32_t* const row = rows.data();
  for_each_index(threads, [=] MILLRACE_GPU(std::uint64_t thread) {
    std::uint64_t found = 0;
    for (std::uint64_t i = thread; i < count; i += threads) found += cache.holds(row[i]) ? 1 : 0;
    atomic_add(hits, found);
  });
}

}  // namespace millrace::gpu
