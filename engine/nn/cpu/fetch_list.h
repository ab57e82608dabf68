#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "engine/features/row_table.h"

namespace millrace {

/// The lines that are asked for together.
constexpr std::size_t kFetchBurst = 16;

/// The cache lines that the next tile will need. A product asks for them in bursts between its
/// multiplications, so that a core waits for memory and computes at the same time.
class FetchList {
 public:
  /// What is added beyond `most` lines is left out.
  explicit FetchList(std::size_t most) : lines_(most) {}

  void clear() { size_ = 0; }

  void add(const void* data, std::size_t bytes) {
    const std::size_t count = std::min(ceil_div(bytes, kCacheLine), lines_.size() - size_);
    const std::byte** const out = lines_.data() + std::exchange(size_, size_ + count);
    for (std::size_t i = 0; i < count; ++i)
      out[i] = static_cast<const std::byte*>(data) + i * kCacheLine;
  }

  /// Returns whether they all found room. The rows are taken several at a time and line by line:
  /// the first line of each waits for a walk of the page tables, and those can overlap.
  bool add(const RowTable& table, std::span<const std::uint32_t> rows) {
    const std::size_t bytes = table.cached_row_bytes();
    // The most lines that a row reaches into, wherever it starts.
    const std::size_t each = ceil_div(bytes + kCacheLine - std::gcd(bytes, kCacheLine), kCacheLine);
    for (std::size_t first = 0; first < rows.size(); first += kFetchBurst) {
      if (size_ + kFetchBurst * each > lines_.size()) return false;
      std::array<const std::byte*, kFetchBurst> starts{};
      for (std::size_t i = 0; i < kFetchBurst; ++i)
        starts[i] = table.bytes_of(rows[std::min(first + i, rows.size() - 1)]).data();
      auto out = lines_.begin() + static_cast<std::ptrdiff_t>(size_);
      size_ += kFetchBurst * each;
      for (std::size_t line = 0; line < each; ++line) {
        for (const std::byte* const start : starts)
          *out++ = start + std::min(line * kCacheLine, bytes - 1);
      }
    }
    return true;
  }

  std::span<const std::byte* const> lines() const { return std::span(lines_).first(size_); }

 private:
  std::vector<const std::byte*> lines_;
  std::size_t size_ = 0;
};

/// Spreads the bursts of a list evenly over a number of turns. A core stands still until a line's
/// page has been found, and only the searches of one burst overlap.
class PrefetchPacer {
 public:
  PrefetchPacer(std::span<const std::byte* const> lines, std::size_t turns)
      : next_(lines.data()),
        pace_(lines.size() / kFetchBurst),
        turns_(std::max<std::size_t>(turns, 1)) {}

  [[gnu::always_inline]] void turn() {
    for (owed_ += pace_; owed_ >= turns_; owed_ -= turns_) {
#pragma GCC unroll 16
      for (std::size_t i = 0; i < kFetchBurst; ++i) __builtin_prefetch(next_[i], 0, 2);
      next_ += kFetchBurst;
    }
  }

 private:
  const std::byte* const* next_;
  std::size_t pace_;
  std::size_t turns_;
  std::size_t owed_ = 0;
};

}  // namespace millrace
