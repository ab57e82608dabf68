#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// What one of a dataset's feature columns holds. A block is `width` numbers of a row of feat.bin.
/// Each of the others is one f64 of a row of columns.bin. NaN is a missing value.
enum class ColumnKind : std::uint8_t {
  kBlock,
  kNumber,
  kBoolean,   ///< 0 or 1.
  kCategory,  ///< A `category_code`.
  kDate,      ///< Seconds since 1970 in UTC.
  kText,      ///< Stored as a category, but its values hardly repeat, so no model learns from it.
};
constexpr std::array<std::string_view, 6> kColumnKindNames{"block",    "number", "boolean",
                                                           "category", "date",   "text"};

constexpr std::string_view name_of(ColumnKind kind) {
  return kColumnKindNames.at(static_cast<std::size_t>(kind));
}

/// An entry of a manifest's "features".
struct Column {
  std::string name = {};  ///< Empty for an array, or a table without a header.
  ColumnKind kind = ColumnKind::kBlock;
  std::uint64_t width = 1;
  bool one_hot = false;  ///< A block with a 0 or 1 for each of `categories`.
  /// For a category, its commonest values, commonest first.
  std::vector<std::string> categories = {};
  std::uint64_t missing = 0;  ///< Its empty cells. Nodes that its table lacks do not count.
  std::uint64_t first = 0;    ///< Its place in a row of its file.
  /// With times, if only its other values make it a category: those that are numbers or dates.
  std::vector<std::string> numerals = {};
};

/// The most values of a category that a manifest names.
constexpr std::size_t kMostNamedCategories = 1000;

/// The number that stands for a category's value: the top 53 bits of the 64-bit FNV-1a hash of its
/// bytes, without the spaces around them and with A to Z in lower case.
double category_code(std::string_view value);

}  // namespace millrace
