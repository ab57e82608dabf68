#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace millrace::importers {

/// The smallest hashes of a column's values (a bottom-k sketch). Up to `capacity` distinct values,
/// its answers are exact. Beyond that they come from a uniform sample of the values.
class ValueSketch {
 public:
  explicit ValueSketch(std::size_t capacity) : capacity_(capacity) {}

  void add(std::uint64_t hash) {
    if (hash > limit_) return;
    hashes_.push_back(hash);
    if (hashes_.size() == 2 * capacity_) settle();
  }

  /// Call it after the last `add`.
  void settle() {
    std::ranges::sort(hashes_);
    const auto repeats = std::ranges::unique(hashes_);
    has_repeats_ = has_repeats_ || !repeats.empty();
    hashes_.erase(repeats.begin(), repeats.end());
    if (hashes_.size() <= capacity_) return;
    hashes_.resize(capacity_);
    limit_ = hashes_.back();
  }

  bool has_repeats() const { return has_repeats_; }
  double distinct() const {
    return static_cast<double>(hashes_.size()) * 0x1p64 / static_cast<double>(limit_);
  }

  /// The share of these values that `other` has too. Nothing if no value can be compared.
  std::optional<double> share_in(const ValueSketch& other) const {
    const auto end = std::ranges::upper_bound(hashes_, other.limit_);
    if (end == hashes_.begin()) return std::nullopt;
    const auto found = std::count_if(hashes_.begin(), end, [&](std::uint64_t hash) {
      return std::ranges::binary_search(other.hashes_, hash);
    });
    return static_cast<double>(found) / static_cast<double>(end - hashes_.begin());
  }

 private:
  std::size_t capacity_;
  std::vector<std::uint64_t> hashes_;
  std::uint64_t limit_ = UINT64_MAX;  ///< Every hash up to this is kept.
  bool has_repeats_ = false;
};

}  // namespace millrace::importers
