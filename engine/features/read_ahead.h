#pragma once

#include <cstdint>
#include <span>

#include "engine/features/row_table.h"

namespace millrace {

/// Asks the disk for those of a mapped table's rows that its cache lacks, and does not wait. A
/// fault reads one page at a time, and a disk answers many at once nearly as soon. Each row costs a
/// system call, which is wasted on one that is in the page cache.
void start_reading(const RowTable& table, std::span<const std::uint32_t> rows);

/// Tells when that pays.
class DiskWatch {
 public:
  DiskWatch() { take_pages(); }

  /// Whether this process has read more than a few pages from a disk for each hundred of the `rows`
  /// that it has used since the last call.
  bool was_busy(std::uint64_t rows) { return take_pages() > rows / 50; }

 private:
  std::uint64_t take_pages();

  std::uint64_t pages_ = 0;
};

}  // namespace millrace
