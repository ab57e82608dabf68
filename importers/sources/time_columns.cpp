#include "importers/sources/time_columns.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/numpy.h"
#include "importers/tables/array_table.h"
#include "importers/tables/dates.h"
#include "importers/tables/time_cells.h"

namespace millrace::importers {
namespace {

/// The most telling come first.
constexpr std::array<std::string_view, 9> kTimeNames{"timestamp", "unixtimestamp", "datetime",
                                                     "eventtime", "unixtime",      "time",
                                                     "ts",        "date",          "timestep"};

/// Most cells decide, so that a stray one is refused and does not cost all rows their hours.
bool holds_times_of_day(const Field& field) {
  int lead = 0;
  for (const std::string& cell : field.sample) {
    if (!is_blank_word(cell)) lead += time_of_day(cell) ? 1 : -1;
  }
  return field.type == Field::kTimeOfDay || lead >= 0;
}

bool holds_only_days(const Field& field) {
  return std::ranges::all_of(field.sample, [](const std::string& cell) {
    const auto at_midnight = [](std::optional<Time> time) { return time.value_or(0) % kDay == 0; };
    return looks_numeric(cell) ? compact_date(std::string_view(cell)).value_or(1) % kDay == 0
                               : std::ranges::all_of(read_instant(cell), at_midnight);
  });
}

std::vector<std::size_t> flagged_time_columns(const Table& table,
                                              const std::vector<std::string>& names) {
  std::vector<std::size_t> columns;
  for (const std::string& name : names) {
    const std::size_t column = find_column(table, name, "--time-column");
    if (table.fields[column].has_lists || table.fields[column].type == Field::kDuration ||
        (columns.empty() && table.fields[column].type == Field::kTimeOfDay)) {
      fail(Kind::kInvalid,
           "{} of {} holds lists, durations or times of day, which are no instants. Choose another "
           "--time-column, or name a date and then its time of day.",
           table.title(column), table.name);
    }
    columns.push_back(column);
  }
  if (columns.size() > 2 || (columns.size() == 2 && columns[0] == columns[1]))
    fail(Kind::kInvalid, "--time-column names one column, or a date and then its time of day.");
  return columns;
}

bool has_other_purpose(const Table& table, std::size_t column, const ImportOptions& options) {
  std::vector names = options.edge_features.value_or(std::vector<std::string>());
  names.insert(names.end(), {options.label_column, options.split_column, options.id_column});
  for (const auto* const list : {&options.drop_columns, &options.categories, &options.one_hot})
    std::ranges::copy(*list, std::back_inserter(names));
  return std::ranges::any_of(names, [&](const std::string& name) {
    return boost::iequals(name, table.fields[column].name) || name == fmt::to_string(column + 1);
  });
}

std::optional<std::size_t> free_column(const Table& table, std::string_view name,
                                       const ImportOptions& options,
                                       std::span<const std::size_t> taken) {
  for (std::size_t column = 0; column < table.fields.size(); ++column) {
    if (simplified(table.fields[column].name) == name && std::ranges::count(taken, column) == 0 &&
        !has_other_purpose(table, column, options))
      return column;
  }
  return std::nullopt;
}

/// A "time" of 1.5 or of 1:34:50 is most likely a duration. A "timestamp" of 1.5 or of 2023-W13 is
/// a time that cannot be read, and is taken so that it is refused.
bool is_meant_for_times(const Field& field, const TimeOptions& given) {
  const std::string name = simplified(field.name);
  if (field.type == Field::kDuration) return false;
  if (name != "timestamp" && name != "datetime" && name != "date")
    return given.scale && text_lead(field) < 0;
  const auto has_digit = [](const std::string& cell) {
    return cell.find_first_of("0123456789") != std::string::npos;
  };
  return text_lead(field) < 0 ||
         2 * std::ranges::count_if(field.sample, has_digit) > std::ssize(field.sample);
}

bool holds_dates(const Field& field) {
  return holds_instants(field, /*ticks=*/false) &&
         spelling_of(field, {}).kind == TimeSpelling::kDates;
}

bool is_far_from_its_row(const std::string& word) {
  constexpr std::array<std::string_view, 6> kStarts{"birth", "born", "dob",
                                                    "expir", "due",  "deadline"};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return word.starts_with(start); });
}

}  // namespace

bool holds_instants(const Field& field, bool ticks) {
  if (field.has_lists || field.type == Field::kDuration || field.type == Field::kTimeOfDay ||
      field.type == Field::kBoolean)
    return false;
  const auto is_instant = [&](const std::string& cell) {
    if (!looks_numeric(cell)) return read_instant(cell) != InstantReadings();
    const double number = to_number(cell).value_or(to_number(cell, ',').value_or(0));
    return scale_by_size(number) != TimeScale::kTicks || compact_date(std::string_view(cell)) ||
           (ticks && to_integer(cell));
  };
  return 2 * std::ranges::count_if(field.sample, is_instant) > std::ssize(field.sample);
}

bool is_named_like_time(const Field& field) {
  return std::ranges::count(kTimeNames, simplified(field.name)) > 0;
}

bool are_date_and_clock(const Field& date, const Field& clock) {
  return holds_instants(date, /*ticks=*/false) && holds_only_days(date) &&
         holds_times_of_day(clock);
}

std::vector<std::size_t> time_columns(const Table& table, const ImportOptions& options,
                                      std::span<const std::size_t> taken) {
  const TimeOptions& given = options.time;
  if (given.is_none()) return {};
  if (!given.columns.empty()) return flagged_time_columns(table, given.columns);
  if (!given.file.empty() || !given.from.empty()) return {};
  const auto named = [&](std::string_view name) {
    return free_column(table, name, options, taken);
  };
  const auto date = named("date");
  const auto clock = named("time");
  const bool has_pair =
      date && clock && are_date_and_clock(table.fields[*date], table.fields[*clock]);
  for (const bool ticks : {false, true}) {
    for (const std::string_view name : kTimeNames) {
      const auto column = named(name);
      if (!column) continue;
      if (column == date && has_pair) return {*date, *clock};
      const Field& field = table.fields[*column];
      if (holds_instants(field, ticks) || (ticks && is_meant_for_times(field, given)))
        return {*column};
    }
  }
  return {};
}

bool is_time_word(std::string_view word) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"at", "on", "date", "time", "datetime", "timestamp", "ts", "dt", "utc"});
  return std::ranges::count(kWords, word) > 0;
}

std::vector<std::size_t> possible_time_columns(const Table& table, const ImportOptions& options,
                                               std::span<const std::size_t> taken) {
  std::vector columns = live_columns(table);
  std::erase_if(columns, [&](std::size_t column) {
    const Field& field = table.fields[column];
    if (std::ranges::count(taken, column) > 0 || !holds_instants(field, /*ticks=*/false))
      return true;
    const std::vector words = words_of(field.name);
    return has_other_purpose(table, column, options) ||
           std::ranges::any_of(words, is_far_from_its_row) ||
           !(holds_dates(field) || std::ranges::any_of(words, is_time_word));
  });
  return columns;
}

void refuse_unread_dates(const Table& table) {
  for (std::size_t column = 0; column < table.fields.size(); ++column) {
    if (!holds_dates(table.fields[column])) continue;
    fail(Kind::kInvalid,
         "{} of {} holds dates. If they are the rows' times, name it with --time-column. If not, "
         "pass --time-column none.",
         table.title(column), table.name);
  }
}

TimeSource open_time_file(const std::string& file, const ImportOptions& options) {
  const Input input = open_input(file);
  if (is_numpy(input)) return {{array_table(open_array(input))}, {0}};
  const TablePtr table = open_table(input, options.node_text, options.memory_limit);
  ImportOptions by_name;
  by_name.time.scale = options.time.scale;
  std::vector columns = time_columns(*table, by_name);
  const std::vector live = live_columns(*table);
  if (live.size() == 1) columns = live;
  if (columns.empty()) {
    fail(Kind::kInvalid, "{} has {}, and none is named like a time. Name that column \"time\".",
         table->name, list_columns(*table, live));
  }
  return {{table}, columns};
}

}  // namespace millrace::importers
