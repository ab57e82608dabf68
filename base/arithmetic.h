#pragma once

#include <cstdint>
#include <initializer_list>

namespace millrace {

constexpr std::uint64_t kKiB = 1024;
constexpr std::uint64_t kMiB = 1024 * kKiB;
constexpr std::uint64_t kCacheLine = 64;
constexpr std::uint64_t kHugePage = 2 * kMiB;

constexpr std::uint64_t ceil_div(std::uint64_t a, std::uint64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

constexpr std::uint64_t round_up(std::uint64_t a, std::uint64_t step) {
  return ceil_div(a, step) * step;
}

/// How many of the `count` rising values are below `value`. GPU kernels can call it.
template <class T>
constexpr std::uint32_t count_below(const T* values, std::uint32_t count, std::uint64_t value) {
  std::uint32_t low = 0;
  while (low < count) {
    const std::uint32_t middle = low + (count - low) / 2;
    if (values[middle] < value) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

/// Where sizes computed from the user's numbers stop growing. It is far above any machine's
/// memory, and low enough that sums of a hundred such sizes do not wrap.
constexpr std::uint64_t kSizeCeiling = std::uint64_t{1} << 56;

/// The product of `factors`, or kSizeCeiling if that is less.
constexpr std::uint64_t capped_product(std::initializer_list<std::uint64_t> factors) {
  std::uint64_t product = 1;
  for (const std::uint64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > kSizeCeiling) {
      product = kSizeCeiling;
    }
  }
  return product;
}

}  // namespace millrace
