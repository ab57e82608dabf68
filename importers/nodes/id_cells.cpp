#include "importers/nodes/id_cells.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::importers {
namespace {

constexpr int kKeyBytes = 9;
constexpr Integer kKeyOrigin = Integer{1} << 64;

/// Digits that an integer would change or cannot hold: "007", "+1415", "12E3", or 21 of them.
bool is_numeric_name(std::string_view text) {
  const std::size_t other = text.find_first_not_of("0123456789", 1);
  if (text.size() < 2 || text.find_first_of("+0123456789") != 0) return false;
  if (other == std::string_view::npos)
    return text[0] == '+' || text[0] == '0' || (text.size() > 19 && !to_integer(text));
  return text.find_first_of("eE") == other && other + 1 < text.size() &&
         text.find_first_not_of("0123456789", other + 1) == std::string_view::npos;
}

/// A word in a file of text may be a slip or a line of totals. Other formats declare their strings.
bool is_evident_name(const Cell& exact, const Rows& rows) {
  const auto* text = std::get_if<std::string_view>(&exact);
  if (!text) return false;
  if (is_numeric_name(*text) || trimmed(*text).size() < text->size()) return true;
  return !rows.has_lines && text->find_first_not_of("0123456789", text->starts_with('-') ? 1 : 0) !=
                                std::string_view::npos;
}

[[noreturn]] void refuse_integer(bool is_certain, const Rows& rows, std::size_t column,
                                 std::size_t row) {
  const Cell cell = rows.columns[column].at(row);
  if (is_missing(cell)) rows.refuse(row, "a node id is missing. Fill it in, or remove that row.");
  const std::string text = to_text(cell);
  if (!std::holds_alternative<std::string_view>(cell)) {
    rows.refuse(row,
                "the node id {} is a fraction, or too large for its type of float to be exact. "
                "Save the ids as integers.",
                text);
  }
  if (!is_certain && is_evident_name(rows.columns[column].exact(row), rows)) {
    throw NameAmongIntegers(fmt::format(
        "{}: the node id {} is a name, and the nodes are known by their rows' numbers.\nPass "
        "--node-ids with a file of each row's name{}.",
        rows.place(row), excerpt(text),
        to_integer(cell) ? ", or --id-type integer if it is a number" : ""));
  }
  std::string_view advice = "Mend that row or, if the ids are names, pass --id-type text.";
  if (looks_numeric(text) && text.find_first_of("eE") != std::string::npos) {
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
  const auto has_names = [](const Field* field) {
    return text_lead(*field) > 0 || std::ranges::any_of(field->sample, is_numeric_name);
  };
  return std::ranges::any_of(columns, has_names) ? IdType::kText : IdType::kInteger;
}

Integer IdCells::integer(const Rows& rows, std::size_t column, std::size_t row) const {
  const Cell cell = rows.columns[column].at(row);
  const std::optional<Integer> id = to_integer(cell, rows.decimal_mark);
  if (!id || (!is_certain && is_evident_name(rows.columns[column].exact(row), rows)))
    refuse_integer(is_certain, rows, column, row);
  return *id;
}

std::string_view IdCells::key(const Rows& rows, std::size_t column, std::size_t row,
                              std::string& scratch) const {
  if (type == IdType::kInteger) return scratch = integer_key(integer(rows, column, row));
  const Cell cell = rows.columns[column].exact(row);
  const auto* text = std::get_if<std::string_view>(&cell);
  if (!text) return scratch = fmt::to_string(integer(rows, column, row));
  if (!is_certain && marks_missing(*text)) {
    rows.refuse(row,
                "the node id is {}, which usually marks a missing value. Remove that row or, if it "
                "is a name, pass --id-type text.",
                excerpt(*text));
  }
  if (text->size() > kLongestId) {
    rows.refuse(row, "the node id {} is longer than {} bytes, which is the limit.", excerpt(*text),
                commas(kLongestId));
  }
  return *text;
}

void IdCells::keys(const Rows& rows, std::size_t column, std::span<const std::uint32_t> which,
                   Keys& out) const {
  constexpr std::size_t kLongestNumber = 20;
  out.views.clear();
  out.numbers.clear();
  out.numbers.reserve(which.size() * kLongestNumber);
  std::string scratch;
  for (const std::uint32_t row : which) {
    std::string_view view = key(rows, column, row, scratch);
    if (view.data() == scratch.data()) {
      out.numbers += view;
      view = std::string_view(out.numbers).substr(out.numbers.size() - view.size());
    }
    out.views.push_back(view);
  }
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
