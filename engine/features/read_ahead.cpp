#include "engine/features/read_ahead.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

namespace millrace {

void start_reading(const RowTable& table, std::span<const std::uint32_t> rows) {
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable once threads run.
  static const bool unwanted = std::getenv("MILLRACE_NO_READ_AHEAD") != nullptr;
  if (unwanted) return;
  for (const std::uint32_t index : rows) {
    if (table.cache.holds(index)) continue;
    const std::byte* const row = table.row(index);
    const std::uintptr_t lead = reinterpret_cast<std::uintptr_t>(row) % page;
    // Failure only costs speed.
    madvise(const_cast<std::byte*>(row - lead), lead + table.row_bytes(), MADV_WILLNEED);
  }
}

std::uint64_t DiskWatch::take_pages() {
  constexpr std::uint64_t kBlocksPerPage = 8;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const std::uint64_t now = usage.ru_inblock / kBlocksPerPage;
  return now - std::exchange(pages_, now);
}

}  // namespace millrace
