#include "engine/graph/time.h"

#include <fmt/chrono.h>

#include <boost/algorithm/string.hpp>
#include <charconv>
#include <chrono>
#include <regex>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

using Instant = std::chrono::sys_time<std::chrono::microseconds>;

// std::chrono::parse would do this, but it needs GCC 14, which a GPU's host may not have.
std::optional<Time> read_iso(const std::string& text) {
  enum Part : std::uint8_t {
    kYear = 1,
    kMonth,
    kDate,
    kHour,
    kMinute,
    kWhole,
    kFraction,
    kSign,
    kZoneHour,
    kZoneMinute
  };
  static const std::regex kIso(
      R"((\d{4})-(\d\d?)-(\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?)"
      R"((?:Z|([+-])(\d\d?)(?::?(\d\d))?)?)?)",
      std::regex::icase);
  std::smatch parts;
  if (!std::regex_match(text, parts, kIso)) return std::nullopt;
  const auto number = [&](Part part) { return parts[part].matched ? std::stoi(parts[part]) : 0; };
  const auto date = std::chrono::year(number(kYear)) / number(kMonth) / number(kDate);
  if (!date.ok() || std::max(number(kHour), number(kZoneHour)) > 23 ||
      std::max({number(kMinute), number(kWhole), number(kZoneMinute)}) > 59)
    return std::nullopt;
  const int zone = (parts[kSign] == "-" ? -1 : 1) * (number(kZoneHour) * 60 + number(kZoneMinute));
  const Time seconds = (number(kHour) * 60 + number(kMinute) - zone) * 60 + number(kWhole);
  return std::chrono::sys_days(date).time_since_epoch().count() * kDay + seconds * kSecond +
         std::stoi((parts[kFraction].str() + "000000").substr(0, 6));
}

}  // namespace

std::string time_text(Time time, TimeUnit unit) {
  constexpr Time kYear9999 = 253'402'300'799 * kSecond;
  if (unit == TimeUnit::kTicks || time > kYear9999 || time < -kYear9999 / 5)
    return fmt::to_string(time);
  const Instant instant{std::chrono::microseconds(time)};
  const auto whole = std::chrono::floor<std::chrono::seconds>(instant);
  if (time % kDay == 0) return fmt::format("{:%F}", whole);
  const std::string fraction = boost::trim_right_copy_if(
      fmt::format(".{:06}", (instant - whole).count()), boost::is_any_of("0."));
  return fmt::format("{:%FT%T}{}Z", whole, fraction);
}

Time parse_time(std::string_view text, TimeUnit unit, std::string_view flag) {
  const std::string word = boost::trim_copy(std::string(text), std::locale::classic());
  if (unit == TimeUnit::kMicroseconds) {
    if (const std::optional<Time> time = read_iso(word)) return *time;
    fail(Kind::kInvalid,
         "{} is {}. Give a date with its year first, as in 2024-01-31 or 2024-01-31T12:30:00Z.",
         flag, excerpt(text));
  }
  Time ticks = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), ticks);
  if (error != std::errc() || end != word.data() + word.size() || ticks > kLatestTime ||
      ticks < -kLatestTime)
    fail(Kind::kInvalid, "{} is {}, and the dataset's times are ticks. Give a whole number.", flag,
         excerpt(text));
  return ticks;
}

}  // namespace millrace
