#pragma once

#include <cstddef>
#include <span>

#include "engine/features/row_table.h"

namespace millrace {

/// Rounds to nearest, ties to even, as IEEE 754 does. The spans have the same length.
void to_half(std::span<const float> in, std::span<Half> out);

/// Exact. The spans have the same length.
void to_float(std::span<const Half> in, std::span<float> out);

/// The position of the first value that is not a finite number once held as `type`, or the length
/// if there is none.
std::size_t find_unusable(std::span<const float> values, FeatureType type);

}  // namespace millrace
