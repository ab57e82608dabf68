#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace millrace {

enum class FeatureType : std::uint8_t { kF32, kF16 };

/// The bits of an IEEE 754 half-precision number.
using Half = std::uint16_t;

constexpr std::uint64_t size_of(FeatureType type) {
  return type == FeatureType::kF16 ? 2 : 4;
}

constexpr std::string_view name_of(FeatureType type) {
  return type == FeatureType::kF16 ? "f16" : "f32";
}

/// A view of a row-major table, of features or of a layer's activations.
struct RowTable {
  const std::byte* data = nullptr;
  std::uint64_t width = 0;
  FeatureType stored = FeatureType::kF32;
  /// With f16 here and f32 stored, values are rounded as they are read, so a mapped f32 file gives
  /// what its converted copy in memory would.
  FeatureType read_as = FeatureType::kF32;

  std::uint64_t row_bytes() const { return width * size_of(stored); }
  const std::byte* row(std::uint64_t index) const { return data + index * row_bytes(); }
};

}  // namespace millrace
