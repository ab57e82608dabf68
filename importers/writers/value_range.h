#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/features/row_table.h"

namespace millrace::importers {

/// What some numbers span, to tell whether a narrower type would do for them.
struct ValueRange {
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  bool has_fractions = false;
  bool rounds_in_f32 = false;

  void add(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
    has_fractions = has_fractions || value != std::trunc(value);
    rounds_in_f32 = rounds_in_f32 || value != static_cast<float>(value);
  }

  void add(const ValueRange& other) {
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    has_fractions = has_fractions || other.has_fractions;
    rounds_in_f32 = rounds_in_f32 || other.rounds_in_f32;
  }

  double spread() const { return std::max(most - least, 0.0); }
  double magnitude() const { return std::max({most, -least, 0.0}); }

  /// Whether rounding may move a value by over 1/10,000 of the spread, or in f16 by over 1/100.
  bool loses_spread_in(FeatureType type) const {
    if (spread() == 0) return false;
    if (type == FeatureType::kF32)
      return rounds_in_f32 && std::max(magnitude() * 0x1p-24, 0x1p-150) > spread() * 1e-4;
    return (has_fractions || magnitude() > 2048) &&
           std::max(magnitude() * 0x1p-11, 0x1p-25) > spread() * 1e-2;
  }

  /// Whether one is beyond f16's range, or so large that f32 may round it by a unit or more.
  bool is_too_large_for(FeatureType type) const {
    return type == FeatureType::kF16 ? magnitude() > 65'504 : magnitude() > 0x1p24 && rounds_in_f32;
  }

  bool fits(FeatureType type) const { return !loses_spread_in(type) && !is_too_large_for(type); }
};

}  // namespace millrace::importers
