#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"

namespace millrace {

/// The batches that a GPU holds at once: one being computed, and the next.
constexpr std::size_t kBatchesInFlight = 2;

/// The sizes of a GPU's store of one table, known without CUDA so that a plan can count them.
struct GpuStoreLayout {
  /// A cache is filled through a buffer of this size, or of one row if that is more.
  static constexpr std::uint64_t kFillBytes = 32 * kMiB;

  GpuStoreLayout(std::uint64_t its_nodes, std::uint64_t cache_rows, std::uint64_t most_reads)
      : nodes(its_nodes),
        cached(std::min(cache_rows, nodes)),
        staged(std::min(nodes - cached, most_reads)) {}

  /// Each batch in flight has room for its misses behind the cache.
  std::uint64_t rows() const { return cached + kBatchesInFlight * staged; }

  std::uint64_t bytes(std::uint64_t row_bytes) const {
    const std::uint64_t ranks = cached > 0 && cached < nodes ? nodes : 0;
    const std::uint64_t places = staged > 0 ? nodes + staged : 0;
    return capped_product({rows(), row_bytes}) + (ranks + places) * sizeof(std::uint32_t);
  }

  std::uint64_t nodes;
  std::uint64_t cached;
  std::uint64_t staged;  ///< The most rows that one batch can miss.
};

}  // namespace millrace
