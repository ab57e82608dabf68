#include "importers/tables/amounts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>

#include "importers/tables/cell.h"

namespace millrace::importers {
namespace {

constexpr auto kCurrencies = std::to_array<std::string_view>(
    {"$", "£", "¥", "€", "₹", "₩", "₽", "₺", "R$", "US$", "CA$", "A$"});
/// These stand apart from the number, since "CAD001" is a part's name.
constexpr auto kCurrencyWords =
    std::to_array<std::string_view>({"USD", "EUR", "GBP", "JPY", "CNY", "CHF", "CAD", "AUD", "NZD",
                                     "INR", "BRL", "MXN", "SEK", "NOK", "DKK", "PLN", "CZK", "HUF",
                                     "SGD", "HKD", "KRW", "ZAR", "TRY", "RUB", "kr",  "zł",  "Kč"});
constexpr auto kUnits = std::to_array<std::string_view>(
    {"mg",   "g",  "kg",   "lb",  "oz",   "mm",    "cm", "m",    "km",  "in",     "ft",  "mi",
     "mile", "ml", "l",    "L",   "m²",   "sqft",  "ms", "s",    "sec", "second", "min", "minute",
     "h",    "hr", "hour", "day", "week", "month", "yr", "year", "kB",  "KB",     "MB",  "GB",
     "TB",   "°C", "°F",   "W",   "kW",   "kWh",   "hp", "cc",   "mph", "km/h",   "px"});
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

std::string_view strip_currency_word(std::string_view& text) {
  for (const auto strip : {strip_front, strip_back}) {
    std::string_view rest = text;
    const std::string_view word = strip(rest, kCurrencyWords);
    if (word.empty() || rest.size() + word.size() == text.size()) continue;
    text = rest;
    return word;
  }
  return {};
}

/// A unit of one letter stands apart from the number, since "4L" may be a model's name.
std::string_view strip_unit(std::string_view& text) {
  const std::size_t end = text.find_last_of("0123456789") + 1;
  const std::string_view word = trimmed(text.substr(end));
  if (word.empty() || text.size() == end + 1) return {};
  for (const std::string_view unit : kUnits) {
    const bool is_plural =
        unit.size() > 1 && word.ends_with('s') && word.substr(0, word.size() - 1) == unit;
    if (word != unit && !is_plural) continue;
    text = text.substr(0, end);
    return unit;
  }
  return {};
}

/// The seconds of a time of day or a duration: "9:05", "13:30:15.5" or "1:26.832".
std::optional<Amount> read_clock(std::string_view text, char decimal_mark) {
  const std::size_t colon = text.find_first_not_of("0123456789");
  if (colon == 0 || colon > 3 || text[colon] != ':') return std::nullopt;
  const double lead = to_number(text.substr(0, colon)).value_or(0);
  double value = lead;
  int parts = 1;
  for (text.remove_prefix(colon); parts < 3 && text.starts_with(':'); text.remove_prefix(3)) {
    if (text.size() < 3 || text[1] < '0' || text[1] > '5' || text[2] < '0' || text[2] > '9')
      return std::nullopt;
    value = 60 * value + 10 * (text[1] - '0') + text[2] - '0';
    ++parts;
  }
  if (text.empty() && parts == 2)
    return Amount{60 * value, {}, lead < 24 ? Amount::kTimeOfDay : Amount::kLongPair};
  if (text.empty()) return Amount{value, {}, Amount::kClock};
  if (text[0] != '.' && text[0] != decimal_mark) return std::nullopt;
  const std::optional<double> fraction = to_number(text, text[0]);
  if (!fraction) return std::nullopt;
  return Amount{value + *fraction, {}, parts == 2 ? Amount::kMinutesSeconds : Amount::kClock};
}

/// Those, "1:30 PM", or "3 days 01:00:00" as pandas writes a duration.
std::optional<Amount> read_time(std::string_view text, char decimal_mark) {
  constexpr double kHalfDay = 43'200;
  static constexpr std::array<std::string_view, 4> kHalves{"AM", "am", "PM", "pm"};
  constexpr std::string_view kDays = " days ";
  if (text.find(':') == std::string_view::npos) return std::nullopt;
  std::optional<double> days = 0;
  if (const std::size_t at = text.find(kDays); at != std::string_view::npos) {
    days = to_number(text.substr(0, at));
    text.remove_prefix(at + kDays.size());
    if (text.starts_with('+')) text.remove_prefix(1);
  }
  const std::string_view half = strip_back(text, kHalves);
  std::optional<Amount> time = days ? read_clock(text, decimal_mark) : std::nullopt;
  if (!time || !days) return std::nullopt;
  if (!half.empty())
    time->value = std::fmod(time->value, kHalfDay) + (half == "PM" || half == "pm" ? kHalfDay : 0);
  time->value += 2 * kHalfDay * *days;
  return time;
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
  if (const auto time = read_time(text, decimal_mark)) return time;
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
  if (currency.empty()) currency = strip_currency_word(text);
  take_sign();
  const std::string_view unit = currency.empty() ? strip_unit(text) : "";
  const bool percent = currency.empty() && unit.empty() && text.ends_with('%');
  if (percent) text = trimmed(text.substr(0, text.size() - 1));

  const std::size_t mark = std::min(text.find(decimal_mark), text.size());
  std::optional<std::string> plain = ungrouped(text.substr(0, mark), decimal_mark);
  if (!plain) return std::nullopt;
  *plain += text.substr(mark);
  if (percent) *plain += "e-2";
  const std::optional<double> value = to_number(std::string_view(*plain), decimal_mark);
  if (!value) return std::nullopt;
  return Amount{negative ? -*value : *value, currency, percent ? Amount::kPercent : Amount::kPlain,
                unit};
}

}  // namespace millrace::importers
