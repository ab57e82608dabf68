#include "importers/tables/dates.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <chrono>
#include <cmath>
#include <span>

namespace millrace::importers {
namespace {

constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};
/// Hours east of UTC: the zones of RFC 822, and others whose names mean one thing.
constexpr auto kZones = std::to_array<std::pair<std::string_view, int>>(
    {{"EST", -5}, {"EDT", -4}, {"CST", -6}, {"CDT", -5}, {"MST", -7},  {"MDT", -6}, {"PST", -8},
     {"PDT", -7}, {"WET", 0},  {"WEST", 1}, {"BST", 1},  {"CET", 1},   {"CEST", 2}, {"EET", 2},
     {"EEST", 3}, {"MSK", 3},  {"JST", 9},  {"KST", 9},  {"AEST", 10}, {"AEDT", 11}});
constexpr std::int64_t kSecondsADay = 86'400;

/// One of a date's three numbers. A month's name has no digits.
struct DatePart {
  int value = 0;
  std::size_t digits = 0;
};

class DateScanner {
 public:
  explicit DateScanner(std::string_view text) : rest_(text) {}

  DateReadings read() {
    if (take_name(kWeekdays) > 0) take_gap();
    std::array<DatePart, 3> parts;
    if (!take_date(parts)) return {};
    const std::optional<double> time = rest_.empty() ? 0 : take_time();
    if (!time || !rest_.empty()) return {};
    const auto at = [&](DatePart year, DatePart month, DatePart day) -> std::optional<double> {
      if ((year.digits != 2 && year.digits != 4) || month.digits > 2 || day.digits == 0 ||
          day.digits > 2)
        return std::nullopt;
      // POSIX's rule for years of two digits.
      if (year.digits == 2) year.value += year.value < 69 ? 2000 : 1900;
      const auto date = std::chrono::year(year.value) / month.value / day.value;
      if (!date.ok()) return std::nullopt;
      const std::int64_t days = std::chrono::sys_days(date).time_since_epoch().count();
      return static_cast<double>(days * kSecondsADay) + *time;
    };
    const auto [a, b, c] = parts;
    const auto always = [](std::optional<double> date) { return DateReadings{date, date, date}; };
    if (a.digits == 4) return always(at(a, b, c));
    if (a.digits == 0) return always(at(c, a, b));
    if (b.digits == 0) return always(at(c, b, a));
    // 1.2.10 is a version.
    if (gap_ == "." && c.digits == 2 && a.digits + b.digits < 4) return {};
    return {at(c, b, a), at(c, a, b), at(a, b, c)};
  }

  InstantReadings read_exactly() {
    InstantReadings instants;
    const DateReadings dates = read();
    for (std::size_t order = 0; order < dates.size(); ++order) {
      if (const std::optional<double> date = dates.at(order))
        instants.at(order) = std::llround(*date - fraction_) * kSecond + microseconds_;
    }
    return instants;
  }

 private:
  bool take(std::string_view word) {
    if (!boost::istarts_with(rest_, word, std::locale::classic())) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool take(char letter) {
    if (!rest_.starts_with(letter)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// Programs put a narrow no-break space before AM and PM.
  void take_spaces() {
    while (take(' ') || take("\xE2\x80\xAF") || take("\xC2\xA0")) {
    }
  }

  std::string_view take_gap() {
    const std::string_view gap = rest_.substr(0, rest_.find_first_not_of("-/., "));
    rest_.remove_prefix(gap.size());
    return gap.substr(0, 1);
  }

  DatePart take_digits(std::size_t most) {
    DatePart part;
    for (; part.digits < most && !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9';
         ++part.digits, rest_.remove_prefix(1))
      part.value = part.value * 10 + (rest_[0] - '0');
    return part;
  }

  /// The number from 1 of the name that the next three or more letters start, or 0.
  int take_name(std::span<const std::string_view> names) {
    const auto is_letter = [](char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; };
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_letter));
    if (word.size() < 3) return 0;
    const auto found = std::ranges::find_if(names, [&](std::string_view name) {
      return std::ranges::equal(name.substr(0, word.size()), word, {}, {},
                                [](char c) { return c | ' '; });
    });
    if (found == names.end()) return 0;
    rest_.remove_prefix(word.size());
    return static_cast<int>(found - names.begin()) + 1;
  }

  /// As C's ctime has it: "Dec 31 13:30:00 2024".
  bool has_year_last() const {
    return rest_.size() > 9 && rest_[2] == ':' && rest_[rest_.size() - 5] == ' ';
  }

  DatePart take_last_year() {
    const DatePart year = DateScanner(rest_.substr(rest_.size() - 4)).take_digits(4);
    rest_.remove_suffix(5);
    return year;
  }

  bool take_date(std::array<DatePart, 3>& parts) {
    if (rest_.size() > 8 && rest_[8] == 'T' && rest_.find_first_not_of("0123456789") == 8) {
      parts = {take_digits(4), take_digits(2), take_digits(2)};
      return true;
    }
    bool named = false;
    std::string_view second_gap;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (i > 0) (i == 1 ? gap_ : second_gap) = take_gap();
      DatePart& part = parts.at(i);
      part = i == 2 && parts[0].digits == 0 && has_year_last() ? take_last_year() : take_digits(4);
      if (part.digits == 0) {
        part.value = take_name(kMonths);
        if (part.value == 0 || std::exchange(named, true)) return false;
      } else if (i < 2 && !rest_.empty() && rest_[0] > '9') {
        std::ignore = take("st") || take("nd") || take("rd") || take("th");
      }
    }
    return named || (gap_ == second_gap && (gap_ == "-" || gap_ == "/" || gap_ == "."));
  }

  double take_fraction() {
    if (!take('.') && !take(',')) return 0;
    double unit = 1;
    Time place = kSecond;
    for (DatePart digit; (digit = take_digits(1)).digits > 0;) {
      fraction_ += digit.value * (unit /= 10);
      microseconds_ += digit.value * (place /= 10);
    }
    return fraction_;
  }

  /// Seconds from midnight in UTC.
  std::optional<double> take_time() {
    const bool iso = take('T');
    if (!iso) {
      std::ignore = take(',') || take(':');
      take_spaces();
      if (!rest_.empty() && rest_[0] > '9') take("at ");
    }
    const DatePart hour = take_digits(2);
    if (hour.digits == 0) return take_zone();
    const bool colons = take(':');
    const DatePart minute = take_digits(2);
    const DatePart second = take(':') || !colons ? take_digits(2) : DatePart();
    const double fraction = second.digits > 0 ? take_fraction() : 0;
    int hours = hour.value;
    std::optional<double> zone = 0;
    bool twelve = false;
    if (!rest_.empty()) {
      take_spaces();
      const bool afternoon = take("pm") || take("p.m.");
      twelve = afternoon || take("am") || take("a.m.");
      if (twelve) hours = hours % 12 + (afternoon ? 12 : 0);
      zone = take_zone();
    }
    if (!zone || hour.value > (twelve ? 12 : 24) || minute.value > 59 || second.value > 60 ||
        (colons ? minute.digits != 2 : !iso && !twelve))
      return std::nullopt;
    return hours * 3600 + minute.value * 60 + second.value + fraction + *zone;
  }

  /// What to add for UTC.
  std::optional<double> take_zone() {
    take_spaces();
    for (const auto& [name, hours] : kZones) {
      if (rest_ == name && take(name)) return -3600 * hours;
    }
    std::ignore = take('Z') || take("utc") || take("gmt");
    const bool east = take('+');
    if (!east && !take('-')) return 0;
    const DatePart hour = take_digits(2);
    take(':');
    const DatePart minute = take_digits(2);
    if (hour.digits == 0 || hour.value > 14 || minute.value > 59) return std::nullopt;
    // Go and JavaScript also name the zone.
    if (rest_.starts_with(' ') && rest_.find_first_of("0123456789") == std::string_view::npos)
      rest_ = {};
    return (east ? -1 : 1) * (hour.value * 3600 + minute.value * 60);
  }

  std::string_view rest_;
  std::string_view gap_;   ///< After the first part.
  double fraction_ = 0;    ///< Of a second.
  Time microseconds_ = 0;  ///< In that fraction.
};

}  // namespace

DateReadings read_date(std::string_view text) {
  return DateScanner(text).read();
}

InstantReadings read_instant(std::string_view text) {
  return DateScanner(text).read_exactly();
}

std::string iso_timestamp(std::int64_t ticks, std::int64_t per_second) {
  const std::int64_t per_day = kSecondsADay * per_second;
  const std::int64_t within = (ticks % per_day + per_day) % per_day;
  // Beyond these, which std::chrono cannot count, a year has five digits and is no date anyway.
  const std::int64_t days = std::clamp<std::int64_t>(
      ticks / per_day - static_cast<int>(ticks % per_day < 0), -5'000'000, 5'000'000);
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  const std::int64_t seconds = within / per_second;
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     seconds / 3600, seconds / 60 % 60, seconds % 60,
                     within % per_second * (1'000'000'000 / per_second));
}

}  // namespace millrace::importers
