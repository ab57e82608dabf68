#pragma once

#include <optional>
#include <span>
#include <vector>

#include "importers/options.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Whether most of the column's first values are dates or Unix times. With `ticks`, other whole
/// numbers count too.
bool holds_instants(const Field& field, bool ticks);

bool is_named_like_time(const Field& field);

/// Whether the first values of one column are days, and those of the other their times of day.
bool are_date_and_clock(const Field& date, const Field& clock);

/// The columns that --time-column names: a time, or a date and its time of day. Without the flag,
/// those that are named like a time and hold instants, unless they are `taken` or another flag
/// gives them a purpose.
std::vector<std::size_t> time_columns(const Table& table, const ImportOptions& options,
                                      std::span<const std::size_t> taken = {});

/// The columns without another purpose that may say when each row happened: dates, and Unix times
/// that are named as such. A date of birth or of expiry does not.
std::vector<std::size_t> possible_time_columns(const Table& table, const ImportOptions& options,
                                               std::span<const std::size_t> taken);

/// Whether it is a word like "at" in "created_at".
bool is_time_word(std::string_view word);

/// For a table of examples in which no column was taken for times: refuses one that holds dates.
void refuse_unread_dates(const Table& table);

/// The times of a file that is there for them: an array, or a table in which a lone column needs no
/// name.
TimeSource open_time_file(const std::string& file, const ImportOptions& options);

}  // namespace millrace::importers
