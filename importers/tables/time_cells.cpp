#include "importers/tables/time_cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "importers/tables/dates.h"

namespace millrace::importers {
namespace {

constexpr auto kDurationUnits = std::to_array<std::pair<std::string_view, Time>>({{"d", kDay},
                                                                                  {"h", kHour},
                                                                                  {"min", kMinute},
                                                                                  {"s", kSecond},
                                                                                  {"ms", 1000},
                                                                                  {"us", 1},
                                                                                  {"w", 7 * kDay}});

std::optional<Time> within_range(Integer time) {
  if (time < -kLatestTime || time > kLatestTime) return std::nullopt;
  return static_cast<Time>(time);
}

/// A double is read as the decimal that it was written from, so that it equals its own text.
std::optional<long double> decimal_of(const Cell& cell, char decimal_mark) {
  const auto* const single = std::get_if<float>(&cell);
  std::string text = to_text(single ? Cell(double{*single}) : cell);
  std::ranges::replace(text, decimal_mark, '.');
  long double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  const bool is_rounded = std::holds_alternative<std::string_view>(cell) &&
                          value == std::floor(value) && text.find_first_of("eE") < 12;
  return is_rounded || !(std::abs(value) < 1e24L) ? std::nullopt : std::optional(value);
}

}  // namespace

TimeScale scale_by_size(double number) {
  double size = std::abs(number);
  for (const TimeScale scale : {TimeScale::kSeconds, TimeScale::kMilliseconds,
                                TimeScale::kMicroseconds, TimeScale::kNanoseconds}) {
    if (size >= 3e8 && size < 1e10) return scale;
    size /= 1000;
  }
  return TimeScale::kTicks;
}

std::optional<Time> scaled_time(const Cell& cell, TimeScale scale, char decimal_mark) {
  constexpr std::array<Time, 4> kNanosecondsIn{1'000'000'000, 1'000'000, 1000, 1};
  const std::optional<Integer> whole = to_integer(cell, decimal_mark);
  if (scale == TimeScale::kTicks) return whole ? within_range(*whole) : std::nullopt;
  if (scale == TimeScale::kSpreadsheetDays) {
    // A spreadsheet's fraction of a day is good to the millisecond.
    const double days = to_number(cell, decimal_mark).value_or(NAN) - 25'569;
    if (!(std::abs(days) < 1e7)) return std::nullopt;
    return std::llround(days * 86'400'000) * 1000;
  }
  const Time each = kNanosecondsIn.at(static_cast<std::size_t>(scale));
  if (whole && each > 1) return within_range(*whole * (each / 1000));
  const std::optional<long double> decimal = whole ? 0 : decimal_of(cell, decimal_mark);
  if (!decimal) return std::nullopt;
  const Integer nanoseconds = whole.value_or(static_cast<Integer>(std::round(*decimal * each)));
  return within_range(nanoseconds / 1000 - static_cast<int>(nanoseconds % 1000 < 0));
}

std::optional<Time> compact_date(const Cell& cell) {
  std::string digits = fmt::to_string(to_integer(cell).value_or(0));
  if (digits.size() < 8 || digits.size() > 14 || digits.size() % 2 != 0 ||
      (!digits.starts_with("19") && !digits.starts_with("20")))
    return std::nullopt;
  digits.resize(14, '0');
  return read_instant(digits.insert(8, "T"))[0];
}

std::optional<Time> time_of_day(std::string_view text) {
  if (text.empty() || text[0] < '0' || text[0] > '9') return std::nullopt;
  return read_instant("1970-01-01 " + std::string(text))[0];
}

TimeSpelling spelling_of(const Field& field, std::optional<TimeScale> given) {
  std::size_t filled = 0;
  std::size_t numbers = 0;
  std::size_t compact = 0;
  std::vector<double> sizes;
  for (const std::string& cell : field.sample) {
    if (is_blank_word(cell)) continue;
    ++filled;
    if (!looks_numeric(cell)) continue;
    ++numbers;
    compact += static_cast<int>(compact_date(std::string_view(cell)).has_value());
    sizes.push_back(std::abs(to_number(cell).value_or(to_number(cell, ',').value_or(0))));
  }
  if (filled == 0) return {TimeSpelling::kNumbers, given.value_or(TimeScale::kSeconds)};
  if (2 * numbers <= filled) return {TimeSpelling::kDates};
  if (given) return {TimeSpelling::kNumbers, *given};
  if (10 * compact > 9 * numbers) return {TimeSpelling::kCompactDates};
  // The median decides, so that one stray cell is the one refused. Times near 1970 are small.
  std::ranges::sort(sizes);
  const TimeScale usual = scale_by_size(sizes[sizes.size() / 2]);
  return {TimeSpelling::kNumbers, usual != TimeScale::kTicks ? usual : scale_by_size(sizes.back())};
}

Time flag_time(std::string_view text, TimeUnit unit, std::string_view flag) {
  const TimeScale scale = scale_by_size(to_number(text).value_or(0));
  if (unit == TimeUnit::kMicroseconds && scale != TimeScale::kTicks && !compact_date(text)) {
    if (const std::optional<Time> time = scaled_time(text, scale, '.')) return *time;
  }
  return parse_time(text, unit, flag);
}

Time flag_duration(std::string_view text, TimeUnit unit, std::string_view flag) {
  // So that a time and some durations add up without overflow.
  constexpr Time kLongest = kLatestTime / 16;
  if (unit == TimeUnit::kTicks) {
    const std::optional<Integer> ticks = to_integer(text);
    if (ticks && *ticks >= -kLongest && *ticks <= kLongest) return static_cast<Time>(*ticks);
    fail(Kind::kInvalid,
         "{} is {}, and the dataset's times are ticks. Give a whole number, or say what they count "
         "with --time-unit.",
         flag, excerpt(text));
  }
  const std::size_t letters = text.find_last_of("0123456789.") + 1;
  const std::optional<double> count = to_number(text.substr(0, letters));
  for (const auto& [name, each] : kDurationUnits) {
    const long double duration = static_cast<long double>(count.value_or(NAN)) * each;
    if (name == trimmed(text.substr(letters)) && std::abs(duration) <= kLongest)
      return std::llround(duration);
  }
  fail(Kind::kInvalid,
       "{} is {}. Give a number and one of w, d, h, min, s, ms and us, as in 30d. Months and years "
       "vary in length, so give those in days.",
       flag, excerpt(text));
}

std::string duration_text(Time duration, TimeUnit unit) {
  if (unit == TimeUnit::kTicks) return fmt::format("{} tick{}", duration, duration == 1 ? "" : "s");
  const auto& [name, each] = *std::ranges::find_if(
      kDurationUnits, [&](const auto& known) { return duration % known.second == 0; });
  return fmt::format("{}{}", duration / each, name);
}

}  // namespace millrace::importers
