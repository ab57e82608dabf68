#pragma once

#include <cstdint>

#include "engine/random.h"

namespace millrace {

/// Which entries of a matrix dropout keeps: a pure function of the key, the row and the column,
/// so no mask is ever stored. The vector kernels compute exactly `keeps`.
struct Dropout {
  static constexpr std::uint32_t kColumnStep = 0x9E37'79B9;
  static constexpr std::uint32_t kMixFirst = 0x21F0'AAAD;
  static constexpr std::uint32_t kMixSecond = 0x735A'2D97;

  double rate;  ///< In [0, 1).
  Random random;

  constexpr float scale() const { return static_cast<float>(1 / (1 - rate)); }
  constexpr std::uint32_t threshold() const { return static_cast<std::uint32_t>(rate * 0x1p32); }
  constexpr std::uint32_t row_key(std::uint64_t row) const { return random.at(row).bits32(); }

  /// A 32-bit hash, because vector units multiply those fastest.
  static constexpr std::uint32_t hash(std::uint32_t key, std::uint32_t column) {
    std::uint32_t x = key + column * kColumnStep;
    x = (x ^ x >> 16) * kMixFirst;
    return (x ^ x >> 15) * kMixSecond;
  }

  constexpr bool keeps(std::uint64_t row, std::uint32_t column) const {
    return hash(row_key(row), column) >= threshold();
  }
};

constexpr Dropout kNoDropout{0, {0, Purpose::kDropout}};

}  // namespace millrace
