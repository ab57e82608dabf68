#include "importers/sources/id_column.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "importers/sources/columns.h"

namespace millrace::importers {
namespace {

/// Why the column cannot hold ids. Empty if it can.
std::string objection(const Field& field, bool may_repeat = false) {
  if (field.has_lists) return "holds lists";
  std::set<std::string_view> seen;
  for (const std::string& cell : field.sample) {
    if (cell.empty()) return "has empty cells";
    if (looks_numeric(cell) && !to_integer(cell)) return "holds " + excerpt(cell);
    if (!seen.insert(cell).second && !may_repeat)
      return fmt::format("holds {} twice", excerpt(cell));
  }
  return "";
}

bool has_only_flags(const Field& field) {
  return std::ranges::all_of(field.sample, [](const std::string& cell) {
    const double value = to_number(text_cell(cell)).value_or(-1);
    return value == 0 || value == 1;
  });
}

bool only_counts(const Field& field) {
  return !ends_in_id(field.name) &&
         std::ranges::all_of(field.sample, [next = 0](const std::string& cell) mutable {
           return cell == std::to_string(next++);
         });
}

bool could_hold_ids(const Field& field, bool may_repeat) {
  return objection(field, may_repeat && (ends_in_id(field.name) || !has_only_flags(field)))
             .empty() &&
         !looks_numeric(field.name) && !name_means(field.name, Meaning::kLabel);
}

[[noreturn]] void refuse(const Table& table, std::string_view why) {
  fail(Kind::kInvalid,
       "{} is {}. No column is named like a node id, and {}.\nName that column with --id-column, "
       "or pass --id-column none if row k is about node k.",
       table.name, table.description, why);
}

}  // namespace

bool ends_in_id(std::string_view name) {
  return std::ranges::any_of(std::array{"_id", " id", ".id", "Id", "ID"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

bool looks_like_ids(const Field& field) {
  return (ends_in_id(field.name) || simplified(field.name) == "id") && objection(field).empty();
}

NodeTable find_ids(TablePtr table, const std::string& id_column, bool may_repeat) {
  const Table& seen = *table;
  std::vector<std::size_t> columns = live_columns(seen);
  if (is_none(id_column) || columns.size() == 1) return {std::move(table)};
  if (!id_column.empty()) return {std::move(table), find_column(seen, id_column, "--id-column")};
  if (const auto named = column_meaning(seen, Meaning::kId, "--id-column"))
    return {std::move(table), named};

  const auto index =
      std::ranges::find_if(columns, [&](std::size_t column) { return is_index(seen, column); });
  const std::optional<std::size_t> index_column =
      index == columns.end() ? std::nullopt : std::optional(*index);
  if (index_column) columns.erase(index);
  const std::size_t first = columns.front();
  const std::size_t last = columns.back();  // Labels come after the ids that they repeat.
  std::erase_if(columns, [&](std::size_t column) {
    return !could_hold_ids(seen.fields[column], may_repeat && column != last);
  });
  std::vector<std::size_t> named = columns;
  std::erase_if(named, [&](std::size_t column) { return !ends_in_id(seen.fields[column].name); });
  if (named.size() > 1) refuse(seen, fmt::format("any of {} could be", list_columns(seen, named)));
  // Someone made it the index, and gave it its name.
  const bool index_is_ids = index_column && seen.fields[*index_column].is_index &&
                            !name_means(seen.fields[*index_column].name, Meaning::kIndex) &&
                            !only_counts(seen.fields[*index_column]);
  if (index_is_ids && named.empty()) return {std::move(table), index_column};
  if (index_is_ids) columns = named;
  if (named.size() == 1 && !index_is_ids) return {std::move(table), named[0]};
  if (index_column) {
    // Sorting or filtering leaves the old rows' numbers there, which look like ids.
    if (!columns.empty())
      refuse(seen, fmt::format("either {} or {} could be", seen.title(*index_column),
                               seen.title(columns[0])));
    return {std::move(table), index_column};
  }
  if (const auto loose = column_meaning(seen, Meaning::kLooseId, "--id-column"))
    return {std::move(table), loose};
  if (const std::string why_not = objection(seen.fields[first]); !why_not.empty())
    refuse(seen, "the first " + why_not);
  return {std::move(table), first};
}

NodeTable require_ids(TablePtr table, const std::string& id_column) {
  const std::vector<std::size_t> columns = live_columns(*table);
  if (columns.size() == 1) return {std::move(table), columns[0]};
  if (columns.size() > 3 && table->fields[0].sample.size() == 1 && !table->has_names()) {
    fail(Kind::kInvalid, "{} is one row of {}. Put each id on a line of its own.", table->name,
         counted(columns.size(), "value"));
  }
  if (id_column.empty() && !table->has_names() && objection(table->fields[columns[1]]).empty()) {
    fail(Kind::kInvalid,
         "{} has no header, and its ids could be in {} or {}. Keep only their column (in pandas, "
         "save with index=False), or name it with --id-column.",
         table->name, table->title(columns[0]), table->title(columns[1]));
  }
  return find_ids(std::move(table), is_none(id_column) ? "" : id_column);
}

}  // namespace millrace::importers
