#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "base/huge_buffer.h"

namespace millrace::importers {

/// A set of small numbers, to which any number of threads may add.
class Bits {
 public:
  explicit Bits(std::uint64_t size)
      : buffer_(ceil_div(size, 64) * 8, "a bit for each node"),
        words_(buffer_.as<std::uint64_t>()) {}

  /// Returns whether it was new.
  bool add(std::uint64_t number) {
    const std::atomic_ref word(words_[number / 64]);
    const std::uint64_t bit = std::uint64_t{1} << number % 64;
    // Most are there already, and a load leaves the cache line shared.
    return (word.load(std::memory_order_relaxed) & bit) == 0 &&
           (word.fetch_or(bit, std::memory_order_relaxed) & bit) == 0;
  }

  /// These two are for when no thread is adding.
  bool has(std::uint64_t number) const { return (words_[number / 64] >> number % 64 & 1) != 0; }
  std::span<const std::uint64_t> words() const { return words_; }

 private:
  HugeBuffer buffer_;
  std::span<std::uint64_t> words_;
};

}  // namespace millrace::importers
