#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace millrace {

/// Microseconds since 1970 in UTC, or ticks of no known unit.
using Time = std::int64_t;

/// Times lie within this of 0, so their differences fit.
constexpr Time kLatestTime = (Time{1} << 62) - 2;
/// The time of what has always existed.
constexpr Time kAlways = -kLatestTime - 1;

constexpr Time kSecond = 1'000'000;
constexpr Time kMinute = 60 * kSecond;
constexpr Time kHour = 60 * kMinute;
constexpr Time kDay = 24 * kHour;

enum class TimeUnit : std::uint8_t { kMicroseconds, kTicks };

constexpr std::string_view name_of(TimeUnit unit) {
  return unit == TimeUnit::kTicks ? "ticks" : "microseconds";
}

/// The times of a dataset's first and last events.
struct TimeSpan {
  TimeUnit unit = TimeUnit::kMicroseconds;
  Time first = 0;
  Time last = 0;

  bool operator==(const TimeSpan&) const = default;
};

/// "2010-01-01", "2010-01-01T12:30:00Z" or "2010-01-01T12:30:00.25Z", or the number of ticks.
std::string time_text(Time time, TimeUnit unit);

/// Reads a flag's time: ISO 8601, in UTC unless it has a zone, or for ticks a whole number. Throws
/// Error{Kind::kInvalid} that names the flag.
Time parse_time(std::string_view text, TimeUnit unit, std::string_view flag);

}  // namespace millrace
