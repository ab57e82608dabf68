#include "importers/nodes/id_cells.h"

#include <algorithm>

#include "base/text.h"
#include "importers/nodes/names.h"

namespace millrace::importers {
namespace {

constexpr int kKeyBytes = 9;
constexpr Integer kKeyOrigin = Integer{1} << 64;

[[noreturn]] void refuse_integer(const Cell& cell, const Rows& rows, std::size_t row) {
  if (is_missing(cell)) rows.refuse(row, "a node id is missing. Fill it in, or remove that row.");
  const std::string text = to_text(cell);
  if (!std::holds_alternative<std::string_view>(cell)) {
    rows.refuse(row,
                "the node id {} is a fraction, or too large for its type of float to be exact. "
                "Save the ids as integers.",
                text);
  }
  std::string_view advice = "Mend that row or, if the ids are names, pass --id-type text.";
  if (is_zero_padded(text)) {
    advice = "Pass --id-type text if its zeros matter, and --id-type integer if not.";
  } else if (looks_numeric(text) && text.find_first_of("eE") != std::string::npos) {
    advice = "A spreadsheet has probably rounded it. Export the ids again, as text.";
  } else if (rows.first + row == 0) {
    advice =
        "If that line is a title or header, remove it or pass --skip-lines (--node-skip-lines for "
        "a file of nodes). If the ids are names, pass --id-type text.";
  }
  rows.refuse(row, "the node id {} is not a plain 64-bit integer, as most of them are.\n{}",
              excerpt(text), advice);
}

}  // namespace

IdType id_type_of(std::span<const Field* const> columns) {
  int lead = 0;
  for (const Field* field : columns) {
    if (std::ranges::any_of(field->sample, is_zero_padded)) return IdType::kText;
    lead += text_lead(*field);
  }
  return lead > 0 ? IdType::kText : IdType::kInteger;
}

Integer IdCells::integer(const Rows& rows, std::size_t column, std::size_t row) const {
  const Cell cell = rows.columns[column].at(row);
  const std::optional<Integer> id = to_integer(cell, rows.decimal_mark);
  const auto* text = std::get_if<std::string_view>(&cell);
  if (!id || (text && !is_certain && is_zero_padded(*text))) refuse_integer(cell, rows, row);
  return *id;
}

std::string_view IdCells::key(const Rows& rows, std::size_t column, std::size_t row,
                              std::string& scratch) const {
  if (type == IdType::kInteger) return scratch = integer_key(integer(rows, column, row));
  const Cell cell = rows.columns[column].at(row);
  const auto* text = std::get_if<std::string_view>(&cell);
  if (!text) return scratch = fmt::to_string(integer(rows, column, row));
  if (!is_certain && is_missing(cell)) {
    rows.refuse(row,
                "the node id is {}, which usually marks a missing value. Remove that row or, if it "
                "is a name, pass --id-type text.",
                excerpt(*text));
  }
  if (text->size() > Names::kLongest) {
    rows.refuse(row, "the node id {} is longer than {} bytes, which is the limit.", excerpt(*text),
                commas(Names::kLongest));
  }
  return *text;
}

std::string integer_key(Integer id) {
  std::string key(kKeyBytes, '\0');
  for (int i = 0; i < kKeyBytes; ++i)
    key[i] = static_cast<char>((id + kKeyOrigin) >> 8 * (kKeyBytes - 1 - i));
  return key;
}

Integer integer_of_key(std::string_view key) {
  Integer value = 0;
  for (const unsigned char byte : key) value = value << 8 | byte;
  return value - kKeyOrigin;
}

void check_name(std::string_view name, const Rows& rows, std::size_t row) {
  if (!is_utf8(name))
    rows.refuse(row, "{} is not UTF-8. Save the file as UTF-8 (in Excel: \"CSV UTF-8\").",
                excerpt(name));
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    rows.refuse(row,
                "{} has a line break, tab or other control character in it. Is a quote left open, "
                "or a separator of another kind?",
                excerpt(name));
  }
}

}  // namespace millrace::importers
