#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/dataset/feature_type.h"

namespace millrace {

/// Copies of a table's hottest rows in faster memory, hottest first. Every tier of a host's store
/// follows one ranking, so one array finds a row in any of them.
struct RowCache {
  const std::byte* data = nullptr;
  std::uint64_t rows = 0;
  const std::uint32_t* ranks = nullptr;  ///< For each of the table's rows. Null: its own number.

  constexpr std::uint32_t rank(std::uint32_t index) const { return ranks ? ranks[index] : index; }
  constexpr bool holds(std::uint32_t index) const { return rank(index) < rows; }
};

/// A view of a row-major table, of features or of a layer's activations.
struct RowTable {
  const std::byte* data = nullptr;
  std::uint64_t width = 0;
  FeatureType stored = FeatureType::kF32;
  /// With f16 here and f32 stored, values are rounded as they are read, so a mapped f32 file gives
  /// what its converted copy in memory would.
  FeatureType read_as = FeatureType::kF32;
  RowCache cache = {};   ///< In the type `cached_as()`.
  bool on_disk = false;  ///< Rows that the cache lacks are often not in the page cache either.
  const float* scales = nullptr;  ///< Of int8, with the zeros.

  /// Of all the `bytes` of a file or a segment.
  static RowTable over(std::span<const std::byte> bytes, std::uint64_t width, FeatureType stored,
                       FeatureType read_as) {
    RowTable table{bytes.data(), width, stored, read_as};
    if (stored == FeatureType::kInt8 && !bytes.empty())
      table.scales = reinterpret_cast<const float*>(bytes.last(scales_bytes(stored, width)).data());
    return table;
  }

  constexpr std::uint64_t row_bytes() const { return width * size_of(stored); }
  constexpr const std::byte* row(std::uint64_t index) const { return data + index * row_bytes(); }

  constexpr FeatureType cached_as() const { return narrower(stored, read_as); }
  constexpr std::uint64_t cached_row_bytes() const { return width * size_of(cached_as()); }

  /// The cache's copy of a row, or null if it has none.
  constexpr const std::byte* cached_row(std::uint32_t index) const {
    const std::uint32_t rank = cache.rank(index);
    return rank < cache.rows ? cache.data + rank * cached_row_bytes() : nullptr;
  }

  /// The row as the nearest tier has it.
  constexpr std::span<const std::byte> bytes_of(std::uint32_t index) const {
    const std::byte* const cached = cached_row(index);
    return cached ? std::span(cached, cached_row_bytes()) : std::span(row(index), row_bytes());
  }
};

}  // namespace millrace
