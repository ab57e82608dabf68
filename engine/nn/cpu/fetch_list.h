#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/arithmetic.h"

namespace millrace {

/// The cache lines that the next tile will need. A product asks for them one by one between its
/// multiplications, so that a core waits for memory and computes at the same time.
class FetchList {
 public:
  /// What is added beyond about `most` lines is left out.
  explicit FetchList(std::size_t most) : lines_(most) {}

  void clear() { size_ = 0; }

  /// Returns false once the list is full.
  bool add(const void* data, std::size_t bytes) {
    const auto* const first = static_cast<const std::byte*>(data);
    const std::size_t count = std::min(ceil_div(bytes, kCacheLine), lines_.size() - size_);
    const std::byte** const out = lines_.data() + size_;
    for (std::size_t i = 0; i < count; ++i) out[i] = first + i * kCacheLine;
    size_ += count;
    if (size_ == lines_.size()) return false;
    // A row that starts inside a line may reach into one more. It is counted without a branch.
    lines_[size_] = first + bytes - 1;
    size_ += static_cast<std::size_t>(reinterpret_cast<std::uintptr_t>(first) % kCacheLine + bytes >
                                      count * kCacheLine);
    return true;
  }

  std::span<const std::byte* const> lines() const { return std::span(lines_).first(size_); }

 private:
  std::vector<const std::byte*> lines_;
  std::size_t size_ = 0;
};

}  // namespace millrace
