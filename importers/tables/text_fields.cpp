#include "importers/tables/text_fields.h"

#include <arrow/csv/parser.h>
#include <arrow/memory_pool.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "importers/io/arrow_status.h"

namespace millrace::importers {
namespace {

/// Without the spaces around it, and then without its quotes.
std::string_view unquoted(std::string_view field) {
  field = trimmed(field);
  return field.size() >= 2 && field.starts_with('"') && field.ends_with('"')
             ? field.substr(1, field.size() - 2)
             : field;
}

/// The weight in "{'weight': 2.5}" or "{'weight': np.float64(2.5)}". NetworkX's default is 1.
std::string_view weight_in(std::string_view attributes) {
  constexpr std::string_view kKey = "'weight': ";
  const std::size_t key = attributes.find(kKey);
  if (key == kNowhere) return "1";
  std::string_view value = attributes.substr(key + kKey.size());
  value = value.substr(0, value.find_first_of(",})"));
  value.remove_prefix(value.find('(') + 1);
  return value.size() > 2 && value.starts_with('\'') ? value.substr(1, value.size() - 2) : value;
}

/// Where the field that starts the text may end at the earliest, since one in quotes may hold
/// separators.
std::size_t past_quotes(std::string_view text) {
  const std::size_t quote = text.starts_with('"') ? text.find('"', 1) : kNowhere;
  return quote == kNowhere ? 0 : quote;
}

/// A lone # or % after a field starts a comment.
void split_at_blanks(std::string_view record, const auto& visit) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const auto* const end = record.end();
  const auto* const first = std::ranges::find_if_not(record, is_blank);
  for (const char* at = first; at != end; at = std::find_if_not(at, end, is_blank)) {
    const char* const start = at;
    at = std::find_if(at + past_quotes({at, end}), end, is_blank);
    if (start != first && at == start + 1 && (*start == '#' || *start == '%')) return;
    visit(unquoted({start, at}));
  }
}

/// Visits the fields of a record that is not CSV.
void for_each_field(std::string_view record, const Dialect& dialect, const auto& visit) {
  const std::string_view separator = dialect.separator;
  if (separator == kWholeLines) {
    visit(record);
    return;
  }
  const std::size_t attributes = dialect.has_attributes ? find_attributes(record) : kNowhere;
  std::string_view rest = record.substr(0, attributes);
  if (separator == kBlanks) {
    split_at_blanks(rest, visit);
  } else {
    for (std::size_t end = 0; (end = rest.find(separator, past_quotes(rest))) != kNowhere;) {
      visit(unquoted(rest.substr(0, end)));
      rest.remove_prefix(end + separator.size());
    }
    if (attributes == kNowhere || !trimmed(rest).empty()) {
      visit(unquoted(rest));
      return;
    }
  }
  if (attributes != kNowhere) visit(weight_in(record.substr(attributes)));
}

/// Arrow takes quotes that follow a space, as in `1, "a"`, for part of the text, and so too spaces
/// that follow the quotes.
std::string_view text_of(const std::uint8_t* data, std::uint32_t size, bool quoted,
                         std::string_view record) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  if (!quoted) return unquoted(text);
  const std::size_t end = text.find_last_not_of(" \t") + 1;
  const bool inside = end == text.size() || text.size() > kLongestId ||
                      record.find(std::string(text.substr(text.rfind('"') + 1)) + '"') != kNowhere;
  return inside ? text : text.substr(0, end);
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

std::size_t find_attributes(std::string_view record) {
  if (!record.ends_with('}')) return kNowhere;
  return std::min(record.find("{'", 1), record.find("{}", 1));
}

std::size_t count_fields(std::string_view record, const Dialect& dialect) {
  std::size_t count = 0;
  if (!dialect.is_csv()) {
    for_each_field(record, dialect, [&](std::string_view /*field*/) { ++count; });
    return count;
  }
  bool quoted = false;
  for (std::size_t i = 0, start = 0; i < record.size(); ++i) {
    if (record[i] == '"' && record[start] == '"') quoted = !quoted;
    if (record[i] != dialect.separator[0] || quoted) continue;
    ++count;
    start = i + 1;
  }
  return count + 1;
}

std::vector<std::string> fields_of(std::string_view record, const Dialect& dialect) {
  std::vector<std::string> fields;
  if (!dialect.is_csv()) {
    for_each_field(record, dialect,
                   [&](std::string_view field) { fields.emplace_back(trimmed(field)); });
    return fields;
  }
  arrow::csv::BlockParser parser(arrow::system_memory_pool(), parse_options(dialect.separator[0]),
                                 -1, -1, 1);
  std::uint32_t used = 0;
  if (!parser.ParseFinal(record, &used).ok() || parser.num_rows() == 0) return fields;
  const auto keep = [&](const std::uint8_t* data, std::uint32_t size, bool quoted) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    fields.emplace_back(trimmed(quoted ? text : unquoted(text)));
    return arrow::Status::OK();
  };
  check(parser.VisitLastRow(keep), "a row");
  return fields;
}

std::optional<std::size_t> FieldSplitter::split(std::span<const Record> records,
                                                const Dialect& dialect, std::size_t width,
                                                std::span<const std::size_t> wanted,
                                                std::span<Column> out) {
  for (Column& column : out) column.clear();
  if (records.empty()) return std::nullopt;
  if (!dialect.is_csv()) {
    std::vector<std::string_view> fields(width);
    for (std::size_t row = 0; row < records.size(); ++row) {
      std::size_t count = 0;
      for_each_field(records[row].text, dialect, [&](std::string_view field) {
        if (count++ < width) fields[count - 1] = field;
      });
      if (count != width) return row;
      for (std::size_t i = 0; i < wanted.size(); ++i) out[i].add(fields[wanted[i]]);
    }
    return std::nullopt;
  }

  // The parser would hold all the fields of a row before it found them too many.
  constexpr std::size_t kLongRecord = 1 << 18;
  const auto overlong = std::ranges::find_if(records, [&](const Record& record) {
    return record.text.size() > kLongRecord && count_fields(record.text, dialect) > width;
  });
  if (overlong != records.end()) return overlong - records.begin();
  text_.clear();
  for (const Record& record : records) text_.append(record.text).push_back('\n');
  std::optional<std::size_t> ragged;
  auto options = parse_options(dialect.separator[0]);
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
      out[i].add(text_of(data, size, quoted, records[out[i].cells.size()].text));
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
  const char other_separator = separator == ' ' ? '\t' : separator;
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
