#include "importers/tables/cell.h"

#include <arrow/util/utf8.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

namespace millrace::importers {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(text, word, {},
                            [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
}

template <class T>
std::optional<T> parse(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  if (text.size() == 1 && is_digit(text[0])) return text[0] - '0';
  if (decimal_mark == '.') return parse<double>(text);
  if (text.find('.') != std::string_view::npos) return std::nullopt;
  std::string pointed(text);
  std::ranges::replace(pointed, decimal_mark, '.');
  return parse<double>(pointed);
}

template <class Float>
std::optional<Integer> exact_integer(Float value) {
  constexpr auto kFirstInexact = static_cast<Float>(1ULL << std::numeric_limits<Float>::digits);
  if (value != std::floor(value) || std::abs(value) >= kFirstInexact) return std::nullopt;
  return static_cast<std::int64_t>(value);
}

std::optional<Integer> parse_integer(std::string_view text, char decimal_mark) {
  if (const auto natural = parse<std::uint64_t>(text)) return *natural;
  if (const auto negative = parse<std::int64_t>(text)) return *negative;
  const std::optional<double> number = parse_number(text, decimal_mark);
  if (!number) return std::nullopt;
  const std::size_t mark = text.find(decimal_mark);
  const std::size_t e = text.find_first_of("eE");
  if (e != std::string_view::npos && mark < e &&
      std::cmp_less(e - mark - 1, parse<int>(text.substr(e + 1)).value_or(0))) {
    return std::nullopt;
  }
  return exact_integer(*number);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  while (!text.empty()) {
    if (is_space(text.front())) {
      text.remove_prefix(1);
    } else if (is_space(text.back())) {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

Cell text_cell(std::string_view text) {
  text = trimmed(text);
  return text.empty() ? Cell() : Cell(text);
}

bool is_missing(const Cell& cell) {
  constexpr std::array<std::string_view, 9> kWords{"",    "na",   "n/a",  "#n/a", "<na>",
                                                   "nan", "null", "none", "\\n"};
  if (const auto* text = std::get_if<std::string_view>(&cell)) {
    return std::ranges::any_of(kWords, [&](std::string_view word) { return is_word(*text, word); });
  }
  if (const auto* single = std::get_if<float>(&cell)) return std::isnan(*single);
  if (const auto* real = std::get_if<double>(&cell)) return std::isnan(*real);
  return std::holds_alternative<std::monostate>(cell);
}

bool marks_missing(std::string_view text) {
  return is_missing(text) && text != "Na" && text != "Nan" && text != "Null";
}

bool is_blank_word(std::string_view text) {
  static constexpr auto kWords = std::to_array<std::string_view>({"nat",
                                                                  "?",
                                                                  ".",
                                                                  "-",
                                                                  "--",
                                                                  "–",
                                                                  "—",
                                                                  "n.a.",
                                                                  "nil",
                                                                  "unknown",
                                                                  "missing",
                                                                  "undefined",
                                                                  "not available",
                                                                  "#div/0!",
                                                                  "#value!",
                                                                  "#ref!",
                                                                  "#num!",
                                                                  "#null!",
                                                                  "#name?",
                                                                  "0000-00-00",
                                                                  "0000-00-00 00:00:00"});
  return is_missing(text) ||
         std::ranges::any_of(kWords, [&](std::string_view word) { return is_word(text, word); });
}

bool is_empty(const Cell& cell) {
  return !std::holds_alternative<std::string_view>(cell) && is_missing(cell);
}

std::optional<double> to_number(const Cell& cell, char decimal_mark) {
  return std::visit(
      [&]<class T>(const T& value) -> std::optional<double> {
        if constexpr (std::is_arithmetic_v<T>) {
          return static_cast<double>(value);
        } else if constexpr (std::is_same_v<T, std::string_view>) {
          if (const auto number = parse_number(value, decimal_mark)) return number;
          if (is_word(value, "true")) return 1;
          if (is_word(value, "false")) return 0;
        }
        return std::nullopt;
      },
      cell);
}

std::optional<Integer> to_integer(const Cell& cell, char decimal_mark) {
  return std::visit(
      [&]<class T>(const T& value) -> std::optional<Integer> {
        if constexpr (std::is_integral_v<T>) {
          return value;
        } else if constexpr (std::is_floating_point_v<T>) {
          return exact_integer(value);
        } else if constexpr (std::is_same_v<T, std::string_view>) {
          return parse_integer(value, decimal_mark);
        } else {
          return std::nullopt;
        }
      },
      cell);
}

bool looks_numeric(std::string_view text) {
  return !is_missing(text) && (to_number(text, '.') || to_number(text, ','));
}

bool is_zero_padded(std::string_view text) {
  return text.size() > 1 && text[0] == '0' && is_digit(text[1]);
}

std::optional<Integer> to_unpadded_integer(const Cell& cell, char decimal_mark) {
  const auto* text = std::get_if<std::string_view>(&cell);
  return text && is_zero_padded(*text) ? std::nullopt : to_integer(cell, decimal_mark);
}

std::string to_text(const Cell& cell) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "";
        } else {
          return fmt::to_string(value);
        }
      },
      cell);
}

std::string category_of(const Cell& cell, char decimal_mark) {
  const std::optional<Integer> number = to_unpadded_integer(cell, decimal_mark);
  return number ? fmt::to_string(*number) : to_text(cell);
}

bool is_utf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

}  // namespace millrace::importers
