#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/arithmetic.h"

namespace millrace {

/// The type of a table's values. Only a hidden layer's are bf16.
///
/// In int8, the byte q of a column stands for `(q - zero) * scale`. The rows are followed, from the
/// next multiple of 4 bytes, by every column's scale and then every column's zero, as f32.
enum class FeatureType : std::uint8_t { kF32, kF16, kInt8, kBf16 };

/// Of those that features can have.
constexpr std::array<std::string_view, 3> kFeatureTypeNames{"f32", "f16", "int8"};

/// The bits of an IEEE 754 half-precision number, or of a bfloat16.
using Half = std::uint16_t;

constexpr std::int8_t kMissingInt8 = -128;

constexpr std::uint64_t size_of(FeatureType type) {
  if (type == FeatureType::kInt8) return 1;
  return type == FeatureType::kF32 ? 4 : 2;
}

constexpr std::string_view name_of(FeatureType type) {
  return kFeatureTypeNames.at(static_cast<std::size_t>(type));
}

/// f32 for any other name.
constexpr FeatureType feature_type_named(std::string_view name) {
  const auto place = std::ranges::find(kFeatureTypeNames, name) - kFeatureTypeNames.begin();
  return static_cast<FeatureType>(place % std::ssize(kFeatureTypeNames));
}

constexpr std::uint64_t scales_bytes(FeatureType type, std::uint64_t width) {
  return type == FeatureType::kInt8 ? 2 * width * sizeof(float) : 0;
}

constexpr std::uint64_t table_bytes(FeatureType type, std::uint64_t rows, std::uint64_t width) {
  if (type != FeatureType::kInt8) return capped_product({rows, width, size_of(type)});
  return round_up(capped_product({rows, width}), sizeof(float)) + scales_bytes(type, width);
}

/// The type that loses nothing of a table that is stored as one type and read as another.
constexpr FeatureType narrower(FeatureType stored, FeatureType read_as) {
  return stored == FeatureType::kF32 ? read_as : stored;
}

/// Whether a job must make a table of its own, since no row can be rounded without the others.
constexpr bool needs_quantizing(FeatureType stored, FeatureType held) {
  return held == FeatureType::kInt8 && stored != held;
}

/// The type that a job holds a stored table in. One of int8 gains nothing from a wider one.
constexpr FeatureType loaded_type(FeatureType stored, FeatureType held) {
  return stored == FeatureType::kInt8 ? stored : held;
}

/// Widens a row of any type. `scales` are an int8 table's, with its zeros.
void decode_row(FeatureType type, const std::byte* row, const float* scales, std::span<float> out);

/// Rounds to nearest, ties to even, as IEEE 754 does. The spans have the same length.
void to_half(std::span<const float> in, std::span<Half> out);

/// Exact. The spans have the same length.
void to_float(std::span<const Half> in, std::span<float> out);

/// The position of the first value that is not a finite number once held as `type`, or the length
/// if there is none.
std::size_t find_unusable(std::span<const float> values, FeatureType type);

}  // namespace millrace
