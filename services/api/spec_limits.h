#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace millrace {

/// Between the fields of a text file, in bytes.
constexpr std::size_t kLongestSeparator = 8;

constexpr std::int64_t kMaxEpochs = 1'000'000;
constexpr std::int64_t kMaxSteps = 1'000'000'000'000;

inline void check_range(std::string_view flag, bool given, std::int64_t value, std::int64_t least,
                        std::int64_t most) {
  if (given && (value < least || value > most))
    fail(Kind::kInvalid, "{} is {}, and must be from {} to {}.", flag, value, commas(least),
         commas(most));
}

/// `rule` follows "must be".
inline void check_number(std::string_view flag, double value, bool ok, std::string_view rule) {
  if (!ok || !std::isfinite(value))
    fail(Kind::kInvalid, "{} is {}, and must be {}.", flag, value, rule);
}

}  // namespace millrace
