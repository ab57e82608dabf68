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
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"created",      "creation", "create",   "inserted", "signup",      "signedup", "registered",
       "registration", "joined",   "join",     "opened",   "placed",      "posted",   "published",
       "sent",         "occurred", "recorded", "event",    "transaction", "purchase", "purchased",
       "trans",        "txn",      "tx",       "invoice",  "order",       "ordered"});
  std::string rest;
  for (const std::string& word : words_of(column)) {
    if (!is_time_word(word)) rest += word;
  }
  return std::ranges::count(kStarts, rest) > 0 ||
         (rest != simplified(column) && kind_named(rest) == kind_named(table));
}

/// With the column of its time of day, if there is one.
std::vector<std::size_t> with_clock(const Table& table, std::size_t column) {
  std::vector words = words_of(table.fields[column].name);
  std::ranges::replace(words, std::string("date"), std::string("time"));
  for (std::size_t clock = 0; clock < table.fields.size(); ++clock) {
    if (clock != column && words_of(table.fields[clock].name) == words &&
        are_date_and_clock(table.fields[column], table.fields[clock]))
      return {column, clock};
  }
  return {column};
}

std::vector<std::size_t> start_columns(const TableProfile& profile,
                                       std::span<const std::size_t> taken) {
  const Table& table = *profile.table;
  for (const std::size_t column : live_columns(table)) {
    const Field& field = table.fields[column];
    if (std::ranges::count(taken, column) == 0 && names_a_start(field.name, profile.name) &&
        holds_instants(field, /*ticks=*/false))
      return with_clock(table, column);
  }
  return {};
}

/// Any date of an event is better than none: one that is too late only hides the row for a while.
FoundTimes own_times(const TableProfile& profile, const TableKeys& keys, bool of_events) {
  std::vector<std::size_t> taken;
  if (keys.id) taken.push_back(*keys.id);
  for (const FoundReference& reference : keys.references) taken.push_back(reference.column);
  FoundTimes found{time_columns(*profile.table, {}, taken)};
  found.declines_default = !found.columns.empty();
  if (found.columns.empty()) found.columns = start_columns(profile, taken);
  if (found.columns.empty()) {
    const std::vector possible = possible_time_columns(*profile.table, {}, taken);
    if (possible.empty()) return found;
    if (!of_events) {
      found.doubt = fmt::format("if a row is known only from its {} on, make that the time_column.",
                                profile.table->title(possible[0]));
      return found;
    }
    found.columns = with_clock(*profile.table, possible[0]);
  }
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

bool holds_events(std::span<const TableKeys> keys, std::size_t table) {
  return !keys[table].references.empty() && std::ranges::none_of(keys, [&](const TableKeys& other) {
    return &other != &keys[table] &&
           std::ranges::count(other.references, table, &FoundReference::table) > 0;
  });
}

std::vector<FoundTimes> guess_times(std::span<const TableProfile> tables,
                                    std::span<const TableKeys> keys) {
  std::vector<FoundTimes> all;
  all.reserve(tables.size());
  for (std::size_t table = 0; table < tables.size(); ++table)
    all.push_back(own_times(tables[table], keys[table], holds_events(keys, table)));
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
