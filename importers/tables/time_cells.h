#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "engine/graph/time.h"
#include "importers/options.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// The first and the last of some times.
struct TimeRange {
  Time first = kLatestTime;
  Time last = -kLatestTime;

  bool empty() const { return first > last; }
  void add(Time time) { *this = {std::min(first, time), std::max(last, time)}; }
  void add(TimeRange other) { *this = {std::min(first, other.first), std::max(last, other.last)}; }
};

/// The scale in which a Unix time of this size lies between 1979 and 2286. Otherwise ticks.
TimeScale scale_by_size(double number);

/// A number in that scale. Nothing if it is no number, is out of range, has lost digits to an
/// exponent, or is a fraction of a tick. What is finer than a microsecond is cut off.
std::optional<Time> scaled_time(const Cell& cell, TimeScale scale, char decimal_mark);

/// A date from 1900 to 2099 as one number: 20240131, with an optional hour, minute and second.
std::optional<Time> compact_date(const Cell& cell);

/// The time since midnight, in UTC, of "13:30", "13:30:00+01:00" or "1:30 PM".
std::optional<Time> time_of_day(std::string_view text);

/// How a column spells its times, as far as its first rows tell.
struct TimeSpelling {
  enum Kind : std::uint8_t { kDates, kCompactDates, kNumbers };

  Kind kind = kDates;
  TimeScale scale = TimeScale::kTicks;  ///< Of numbers.

  TimeUnit unit() const {
    return kind == kNumbers && scale == TimeScale::kTicks ? TimeUnit::kTicks
                                                          : TimeUnit::kMicroseconds;
  }
};

/// `given` is --time-unit.
TimeSpelling spelling_of(const Field& field, std::optional<TimeScale> given);

/// Reads a flag's time: ISO 8601 or a Unix time, or for ticks a whole number.
Time flag_time(std::string_view text, TimeUnit unit, std::string_view flag);

/// Reads a flag's length of time: "30d" or "-1.5h", or for ticks a whole number.
Time flag_duration(std::string_view text, TimeUnit unit, std::string_view flag);

/// As `flag_duration` reads it.
std::string duration_text(Time duration, TimeUnit unit);

}  // namespace millrace::importers
