#include "importers/draft/times.h"

#include <algorithm>

#include "importers/sources/columns.h"
#include "importers/sources/time_columns.h"
#include "importers/tables/time_cells.h"

namespace millrace::importers {
namespace {

/// As "created_at", "signup_date" and "OrderDate" in "orders" do. A date of birth, or the time of a
/// later step such as shipping, is a fact about a row and not its start.
bool names_a_start(const std::string& column, const std::string& table) {
  constexpr auto kTimeWords = std::to_array<std::string_view>(
      {"at", "on", "date", "time", "datetime", "timestamp", "ts", "dt", "utc"});
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"created",      "creation", "create",   "inserted", "signup",      "signedup", "registered",
       "registration", "joined",   "join",     "opened",   "placed",      "posted",   "published",
       "sent",         "occurred", "recorded", "event",    "transaction", "purchase", "purchased"});
  std::string rest;
  for (const std::string& word : words_of(column)) {
    if (std::ranges::count(kTimeWords, word) == 0) rest += word;
  }
  return std::ranges::count(kStarts, rest) > 0 ||
         (rest != simplified(column) && kind_named(rest) == kind_named(table));
}

std::vector<std::size_t> start_columns(const TableProfile& profile,
                                       std::span<const std::size_t> taken) {
  const Table& table = *profile.table;
  for (const std::size_t column : live_columns(table)) {
    const Field& field = table.fields[column];
    if (std::ranges::count(taken, column) > 0 || !names_a_start(field.name, profile.name) ||
        !holds_instants(field, /*ticks=*/false))
      continue;
    std::vector words = words_of(field.name);
    std::ranges::replace(words, std::string("date"), std::string("time"));
    for (std::size_t clock = 0; clock < table.fields.size(); ++clock) {
      if (clock != column && words_of(table.fields[clock].name) == words &&
          are_date_and_clock(field, table.fields[clock]))
        return {column, clock};
    }
    return {column};
  }
  return {};
}

FoundTimes own_times(const TableProfile& profile, const TableKeys& keys) {
  std::vector<std::size_t> taken;
  if (keys.id) taken.push_back(*keys.id);
  for (const FoundReference& reference : keys.references) taken.push_back(reference.column);
  FoundTimes found{time_columns(*profile.table, {}, taken)};
  found.declines_default = !found.columns.empty();
  if (found.columns.empty()) found.columns = start_columns(profile, taken);
  if (found.columns.empty()) return found;
  const ColumnProfile& seen = profile.columns[found.columns[0]];
  if (seen.filled == profile.rows && seen.fault.empty()) return found;
  found.doubt =
      fmt::format("{} may be the time_column, but {}. Without times, a model can read the future.",
                  profile.table->title(found.columns[0]),
                  seen.fault.empty() ? "some rows lack it" : "it cannot be read as it is");
  found.columns.clear();
  return found;
}

}  // namespace

std::vector<FoundTimes> guess_times(std::span<const TableProfile> tables,
                                    std::span<const TableKeys> keys) {
  std::vector<FoundTimes> all;
  all.reserve(tables.size());
  for (std::size_t table = 0; table < tables.size(); ++table)
    all.push_back(own_times(tables[table], keys[table]));
  const auto has_unit = [&](std::size_t table, TimeUnit unit) {
    const std::vector<std::size_t>& columns = all[table].columns;
    return !columns.empty() &&
           spelling_of(tables[table].table->fields[columns[0]], {}).unit() == unit;
  };
  bool has_real_times = false;
  for (std::size_t table = 0; table < tables.size(); ++table)
    has_real_times = has_real_times || has_unit(table, TimeUnit::kMicroseconds);
  for (std::size_t table = 0; table < tables.size(); ++table) {
    if (has_real_times && has_unit(table, TimeUnit::kTicks)) all[table].columns.clear();
  }

  // Of several references, the one to the largest table is most likely to an event, as an order is
  // and a product is not.
  const auto is_timed = [&](std::size_t table) {
    return !all[table].columns.empty() || all[table].from;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (std::size_t table = 0; table < tables.size(); ++table) {
      if (is_timed(table) || !all[table].doubt.empty()) continue;
      std::uint64_t most = 0;
      for (const auto& [column, other, type, guess, dangles] : keys[table].references) {
        if (!other || *other == table || !is_timed(*other) || dangles ||
            tables[*other].rows <= most ||
            tables[table].columns[column].filled != tables[table].rows)
          continue;
        most = tables[*other].rows;
        all[table].from = column;
        changed = true;
      }
    }
  }
  return all;
}

}  // namespace millrace::importers
