#include "engine/graph/time.h"

#include <fmt/chrono.h>

#include <boost/algorithm/string.hpp>
#include <charconv>
#include <chrono>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

using Instant = std::chrono::sys_time<std::chrono::microseconds>;

std::optional<Time> read_iso(std::string text) {
  boost::to_upper(text, std::locale::classic());
  if (text.size() < 10 || text[4] != '-') return std::nullopt;
  if (text.size() > 10 && text[10] == ' ') text[10] = 'T';
  for (const std::string clock : {"", "T%T", "T%R"}) {
    for (const char* const zone : {"", "Z", "%Ez", "%z"}) {
      std::istringstream in(text);
      Instant instant;
      if (in >> std::chrono::parse("%F" + clock + zone, instant) && in.peek() == EOF &&
          (!clock.empty() || *zone == 0))
        return instant.time_since_epoch().count();
    }
  }
  return std::nullopt;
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
