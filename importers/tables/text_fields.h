#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "importers/tables/table.h"
#include "importers/tables/text_records.h"

namespace arrow::csv {
class BlockParser;
}  // namespace arrow::csv

namespace millrace::importers {

/// One record's fields, trimmed and without their quotes.
std::vector<std::string> fields_of(std::string_view record, const Dialect& dialect);

/// Their number, without the memory that they would take.
std::size_t count_fields(std::string_view record, const Dialect& dialect);

/// Where the dictionary that NetworkX writes after an edge starts. npos if the record has none.
std::size_t find_attributes(std::string_view record);

/// Splits records into cells: by Arrow's CSV parser, where that knows the dialect.
class FieldSplitter {
 public:
  /// Fills `out` with the columns `wanted`, whose text lasts until the next call. Stops at the
  /// first record that does not have `width` fields, and returns its index.
  std::optional<std::size_t> split(std::span<const Record> records, const Dialect& dialect,
                                   std::size_t width, std::span<const std::size_t> wanted,
                                   std::span<Column> out);

 private:
  std::string text_;
  std::shared_ptr<arrow::csv::BlockParser> parser_;
};

/// The fast way through an edge list: every line is two plain natural numbers and `width` - 2 more
/// fields, with one separator between them and no quotes. Fills `out` with the columns `wanted` and
/// returns the number of lines, or returns nothing on meeting any other line.
std::optional<std::size_t> split_plain_edges(const TextBlock& block, char separator,
                                             std::size_t width, std::span<const std::size_t> wanted,
                                             std::span<Column> out);

/// The widest table that `split_plain_edges` takes.
constexpr std::size_t kWidestPlainEdges = 8;

}  // namespace millrace::importers
