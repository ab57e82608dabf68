#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/graph/time.h"
#include "importers/options.h"

namespace millrace::importers {

/// Seconds since 1970 in UTC, for each DateOrder in which the text is a date.
using DateReadings = std::array<std::optional<double>, 3>;

/// Reads a date with an optional time and zone: ISO 8601, 31/12/2024, 12/31/24, 31.12.2024,
/// 2024/12/31, "31 Dec 2024", "Tue, December 31st, 2024 1:30 PM" or "Tue Dec 31 13:30:00 CET 2024".
/// Without a zone it is in UTC. One that has its year first, or its month by name, reads the same
/// in every order.
DateReadings read_date(std::string_view text);

using InstantReadings = std::array<std::optional<Time>, 3>;

/// The same in whole microseconds, exactly.
InstantReadings read_instant(std::string_view text);

/// The ISO 8601 of a time since 1970 in UTC, given in units of which `per_second` make a second.
std::string iso_timestamp(std::int64_t ticks, std::int64_t per_second);

}  // namespace millrace::importers
