#include "importers/tables/amounts.h"

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "importers/tables/cell.h"

namespace millrace::importers {
namespace {

constexpr std::array<std::string_view, 9> kCurrencies{"$", "£", "¥", "€", "₹", "₩", "₽", "₺", "R$"};
constexpr std::array<std::string_view, 2> kMinuses{"-", "−"};

/// Removes one of `words` from the start of the text, and returns it.
std::string_view strip_front(std::string_view& text, std::span<const std::string_view> words) {
  for (const std::string_view word : words) {
    if (!text.starts_with(word)) continue;
    text = trimmed(text.substr(word.size()));
    return word;
  }
  return {};
}

std::string_view strip_back(std::string_view& text, std::span<const std::string_view> words) {
  for (const std::string_view word : words) {
    if (!text.ends_with(word)) continue;
    text = trimmed(text.substr(0, text.size() - word.size()));
    return word;
  }
  return {};
}

/// The digits of "1,200,300", or of India's "12,00,300".
std::optional<std::string> ungrouped(std::string_view whole, char decimal_mark) {
  constexpr std::string_view kDigits = "0123456789";
  const std::size_t lead = whole.find_first_not_of(kDigits);
  if (lead == std::string_view::npos) return std::string(whole);
  std::string digits(whole.substr(0, lead));
  whole.remove_prefix(lead);
  const std::string_view mark = whole.substr(0, whole.find_first_of(kDigits));
  const std::array<std::string_view, 6> marks{
      decimal_mark == '.' ? "," : ".", " ", "'", "’", "\xC2\xA0", "\xE2\x80\xAF"};
  if (lead == 0 || lead > 3 || digits[0] == '0' || std::ranges::count(marks, mark) == 0)
    return std::nullopt;
  while (whole.starts_with(mark)) {
    whole.remove_prefix(mark.size());
    const std::string_view group = whole.substr(0, whole.find_first_not_of(kDigits));
    whole.remove_prefix(group.size());
    if (group.size() != 3 && (group.size() != 2 || mark != "," || whole.empty()))
      return std::nullopt;
    digits += group;
  }
  return whole.empty() ? std::optional(digits) : std::nullopt;
}

}  // namespace

std::optional<Amount> read_amount(std::string_view text, char decimal_mark) {
  if (text.find_first_of("0123456789") == std::string_view::npos) return std::nullopt;
  bool negative = false;
  const auto take_sign = [&] {
    if (negative) return;
    negative = text.starts_with('(') && text.ends_with(')');
    if (negative) text = trimmed(text.substr(1, text.size() - 2));
    negative = negative || !strip_front(text, kMinuses).empty();
  };
  take_sign();
  std::string_view currency = strip_front(text, kCurrencies);
  // Where a dollar, pound or yen comes first, "1,200" has no decimal comma.
  if (decimal_mark == ',' && std::ranges::count(std::span(kCurrencies).first(3), currency) > 0 &&
      text.size() > 4 && text[text.size() - 4] == ',')
    return std::nullopt;
  if (currency.empty()) currency = strip_back(text, kCurrencies);
  take_sign();
  const bool percent = currency.empty() && text.ends_with('%');
  if (percent) text = trimmed(text.substr(0, text.size() - 1));

  const std::size_t mark = std::min(text.find(decimal_mark), text.size());
  std::optional<std::string> plain = ungrouped(text.substr(0, mark), decimal_mark);
  if (!plain) return std::nullopt;
  *plain += text.substr(mark);
  if (percent) *plain += "e-2";
  const std::optional<double> value = to_number(std::string_view(*plain), decimal_mark);
  if (!value) return std::nullopt;
  return Amount{negative ? -*value : *value, currency};
}

}  // namespace millrace::importers
