#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace millrace::importers {

/// One value of a table, as its file has it. The first alternative is an empty or null cell.
using Cell =
    std::variant<std::monostate, std::int64_t, std::uint64_t, float, double, std::string_view>;

/// In bytes.
constexpr std::size_t kLongestId = 4096;

/// Holds any signed or unsigned 64-bit integer.
using Integer = __int128;

/// Without the spaces around it, no-break spaces included.
std::string_view trimmed(std::string_view text);

/// The cell of some text: trimmed, and empty if nothing is left.
Cell text_cell(std::string_view text);

/// Empty, NaN, or text that tools write for those: NA, N/A, #N/A, NaN, null, None or \N in any
/// case.
bool is_missing(const Cell& cell);

/// Missing, and not spelt as people's names are: "NaN" and "NULL", but not "Nan" or "Null".
bool marks_missing(std::string_view text);

/// Also what people, pandas, SAS, spreadsheets and MySQL write for a missing value among numbers or
/// dates, such as "?" and "unknown".
bool is_blank_word(std::string_view text);

/// Missing, and not by a word that could also be a name.
bool is_empty(const Cell& cell);

/// True and false, in any case, are 1 and 0.
std::optional<double> to_number(const Cell& cell, char decimal_mark = '.');

/// The integer that the cell stands for exactly. "7.0" and "1e+05" have one. "1.23457E+11", whose
/// last digits a spreadsheet has dropped, has none, and nor has a float too large to be exact.
std::optional<Integer> to_integer(const Cell& cell, char decimal_mark = '.');

/// Whether the text is a number, with either decimal mark.
bool looks_numeric(std::string_view text);

/// "007", which as a number would be the same as "7".
bool is_zero_padded(std::string_view text);

/// As `to_integer`, for a label or category: "1" and "1.0" are one value, and "01" is a name.
std::optional<Integer> to_unpadded_integer(const Cell& cell, char decimal_mark);

std::string to_text(const Cell& cell);

/// The same, but that 1 and 1.0 are one category.
std::string category_of(const Cell& cell, char decimal_mark);

bool is_utf8(std::string_view text);

}  // namespace millrace::importers
