#include "importers/tables/text_fields.h"

#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>

#include <array>
#include <bit>
#include <cstring>

#include "importers/io/arrow_status.h"

namespace millrace::importers {
namespace {

constexpr std::string_view kSpaces = " \t";

/// Fields between blanks. One in quotes may hold blanks, and a lone # or % starts a comment.
void split_at_blanks(std::string_view record, std::vector<std::string_view>& fields) {
  fields.clear();
  for (std::size_t start = 0;
       (start = record.find_first_not_of(kSpaces)) != std::string_view::npos;) {
    record.remove_prefix(start);
    const std::size_t quote =
        record.starts_with('"') ? record.find('"', 1) : std::string_view::npos;
    const bool quoted = quote != std::string_view::npos;
    const std::string_view field =
        record.substr(0, record.find_first_of(kSpaces, quoted ? quote : 0));
    if (!fields.empty() && (field == "#" || field == "%")) return;
    fields.push_back(quoted && quote + 1 == field.size() ? field.substr(1, quote - 1) : field);
    record.remove_prefix(field.size());
  }
}

/// Arrow takes quotes that follow a space, as in `1, "a"`, for part of the text.
Cell cell_of(const std::uint8_t* data, std::uint32_t size, bool quoted) {
  std::string_view text = trimmed({reinterpret_cast<const char*>(data), size});
  if (!quoted && text.size() >= 2 && text.starts_with('"') && text.ends_with('"')) {
    text = text.substr(1, text.size() - 2);
  }
  return text_cell(text);
}

arrow::csv::ParseOptions parse_options(char separator) {
  auto options = arrow::csv::ParseOptions::Defaults();
  options.delimiter = separator;
  options.newlines_in_values = true;
  return options;
}

constexpr std::size_t kMostDigits = 18;

/// Reads a natural number of up to 18 digits, with no zero in front, and moves `at` past it.
[[gnu::always_inline]] inline bool read_natural(const char*& at, std::int64_t& value) {
  // Up to eight digits at once: find the first byte that is none, then add neighbours in pairs.
  std::uint64_t word = 0;
  std::memcpy(&word, at, sizeof word);
  word ^= 0x3030'3030'3030'3030;
  const std::uint64_t others = ((word + 0x7676'7676'7676'7676) | word) & 0x8080'8080'8080'8080;
  std::size_t digits = std::countr_zero(others) / 8;
  if (digits == 0 || (digits > 1 && at[0] == '0')) return false;
  word <<= 64 - 8 * digits;
  word = (word * 10 + (word >> 8)) & 0x00FF'00FF'00FF'00FF;
  word = (word * 100 + (word >> 16)) & 0x0000'FFFF'0000'FFFF;
  word = (word * 10000 + (word >> 32)) & 0xFFFF'FFFF;
  for (; at[digits] >= '0' && at[digits] <= '9'; ++digits) {
    if (digits == kMostDigits) return false;
    word = word * 10 + (at[digits] - '0');
  }
  value = static_cast<std::int64_t>(word);
  at += digits;
  return true;
}

/// Reads a field that has no space, quote or comment in it, and moves `at` past it.
bool read_word(const char*& at, char separator, Column* out) {
  const char* const start = at;
  while (*at > '%' && *at != separator) ++at;
  if (out) out->cells.emplace_back(std::string_view(start, at));
  return at != start;
}

}  // namespace

std::vector<std::string> fields_of(std::string_view record, char separator) {
  std::vector<std::string> fields;
  if (separator == kBlanks) {
    std::vector<std::string_view> views;
    split_at_blanks(record, views);
    for (const std::string_view view : views) fields.emplace_back(trimmed(view));
    return fields;
  }
  arrow::csv::BlockParser parser(arrow::system_memory_pool(), parse_options(separator), -1, -1, 1);
  std::uint32_t used = 0;
  if (!parser.ParseFinal(record, &used).ok() || parser.num_rows() == 0) return fields;
  const auto keep = [&](const std::uint8_t* data, std::uint32_t size, bool quoted) {
    fields.push_back(to_text(cell_of(data, size, quoted)));
    return arrow::Status::OK();
  };
  check(parser.VisitLastRow(keep), "a row");
  return fields;
}

std::optional<std::size_t> FieldSplitter::split(std::span<const Record> records, char separator,
                                                std::size_t width,
                                                std::span<const std::size_t> wanted,
                                                std::span<Column> out) {
  for (Column& column : out) column.clear();
  if (records.empty()) return std::nullopt;
  if (separator == kBlanks) {
    std::vector<std::string_view> fields;
    for (std::size_t row = 0; row < records.size(); ++row) {
      split_at_blanks(records[row].text, fields);
      if (fields.size() != width) return row;
      for (std::size_t i = 0; i < wanted.size(); ++i)
        out[i].cells.push_back(text_cell(fields[wanted[i]]));
    }
    return std::nullopt;
  }

  text_.clear();
  for (const Record& record : records) text_.append(record.text).push_back('\n');
  std::optional<std::size_t> ragged;
  auto options = parse_options(separator);
  options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    ragged = std::min<std::size_t>(row.number - 1, records.size() - 1);
    return arrow::csv::InvalidRowResult::Error;
  };
  parser_ = std::make_shared<arrow::csv::BlockParser>(arrow::system_memory_pool(), options,
                                                      static_cast<std::int32_t>(width), 1,
                                                      static_cast<std::int32_t>(records.size()));
  std::uint32_t used = 0;
  const arrow::Status status = parser_->ParseFinal(text_, &used);
  if (ragged) return ragged;
  check(status, "a row");
  if (std::cmp_less(parser_->num_rows(), records.size())) return parser_->num_rows();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const auto keep = [&](const std::uint8_t* data, std::uint32_t size, bool quoted) {
      out[i].cells.push_back(cell_of(data, size, quoted));
      return arrow::Status::OK();
    };
    check(parser_->VisitColumn(static_cast<std::int32_t>(wanted[i]), keep), "a row");
  }
  return std::nullopt;
}

std::optional<std::size_t> split_plain_edges(const TextBlock& block, char separator,
                                             std::size_t width, std::span<const std::size_t> wanted,
                                             std::span<Column> out) {
  std::array<Column, 2> unwanted;
  std::array<Column*, kWidestPlainEdges> columns{unwanted.data(), &unwanted[1]};
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    columns.at(wanted[i]) = &out[i];
    out[i].clear();
  }
  const char other_separator = separator == kBlanks ? '\t' : separator;
  const auto pass_separator = [&](const char*& at) {
    const char c = *at++;
    return c == separator || c == other_separator;
  };

  std::vector<std::int64_t>& firsts = columns[0]->integers;
  std::vector<std::int64_t>& seconds = columns[1]->integers;
  const char* const end = block.text.data() + block.text.size();
  for (const char* at = block.text.data(); at < end;) {
    std::int64_t first = 0;
    std::int64_t second = 0;
    if (!read_natural(at, first) || !pass_separator(at) || !read_natural(at, second))
      return std::nullopt;
    firsts.push_back(first);
    seconds.push_back(second);
    for (std::size_t column = 2; column < width; ++column) {
      if (!pass_separator(at) || !read_word(at, separator, columns.at(column))) return std::nullopt;
    }
    while (*at == ' ' || *at == '\r') ++at;
    if (*at++ != '\n') return std::nullopt;
  }
  return firsts.size();
}

}  // namespace millrace::importers
