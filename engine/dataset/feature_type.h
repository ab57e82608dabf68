#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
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

/// The type that loses nothing of a table that is stored as one type and read as another.
constexpr FeatureType narrower(FeatureType a, FeatureType b) {
  return a == FeatureType::kF16 ? a : b;
}

/// Rounds to nearest, ties to even, as IEEE 754 does. The spans have the same length.
void to_half(std::span<const float> in, std::span<Half> out);

/// Exact. The spans have the same length.
void to_float(std::span<const Half> in, std::span<float> out);

/// The position of the first value that is not a finite number once held as `type`, or the length
/// if there is none.
std::size_t find_unusable(std::span<const float> values, FeatureType type);

}  // namespace millrace
