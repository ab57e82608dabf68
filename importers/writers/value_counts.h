#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace millrace::importers {

/// Finds a category's commonest values in bounded memory. The result does not depend on the order
/// of the cells.
///
/// Up to `capacity` values are counted exactly. Of more, the Misra-Gries algorithm keeps those that
/// may be common, and a second pass counts them.
class ValueCounts {
 public:
  explicit ValueCounts(std::size_t capacity) : capacity_(capacity) {}

  /// `code` is the value's `category_code`.
  void add(double code, std::string_view value);

  /// After the last cell. If it returns true, `add` every cell once more.
  bool start_recount();

  /// Whether too few cells share their value with others for a model to learn from.
  bool is_free_text() const;

  /// Commonest first, and then by their bytes. Each is in the first of its spellings by that order.
  std::vector<std::string> commonest() const;

 private:
  struct Entry {
    std::string value;
    std::uint64_t count = 0;
  };

  /// Every value with more cells than this is in `entries_`.
  std::uint64_t threshold() const { return overflowed_ ? 2 * cells_ / capacity_ : 0; }

  std::size_t capacity_;
  std::unordered_map<double, Entry> entries_;
  std::uint64_t cells_ = 0;
  bool overflowed_ = false;
  bool recounting_ = false;
};

}  // namespace millrace::importers
