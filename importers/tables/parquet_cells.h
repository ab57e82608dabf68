#pragma once

#include <deque>
#include <optional>
#include <string>

#include "importers/tables/table.h"

namespace arrow {
class Array;
class DataType;
}  // namespace arrow

namespace millrace::importers {

/// Turns Arrow's arrays into cells, and keeps the text that it makes for them.
class ArrowCells {
 public:
  static bool is_scalar(const arrow::DataType& type);
  static bool is_list(const arrow::DataType& type);

  /// The values that hold a row of a list array, the first of them and their number.
  struct Slice {
    const arrow::Array* values;
    std::int64_t first;
    std::int64_t length;
  };

  static Slice slice(const arrow::Array& lists, std::int64_t row);

  /// Text is trimmed.
  Cell at(const arrow::Array& array, std::int64_t row);

  /// As Python prints it, or nothing if a name in it has both kinds of quote.
  std::optional<Cell> list_as_text(const arrow::Array& lists, std::int64_t row);

  void add_scalars(const arrow::Array& array, Column& out);

 private:
  Cell exact(const arrow::Array& array, std::int64_t row);
  Cell plain(const arrow::Array& array, std::int64_t row);
  Cell keep(std::string text) { return std::string_view(texts_.emplace_back(std::move(text))); }

  std::deque<std::string> texts_;
};

}  // namespace millrace::importers
