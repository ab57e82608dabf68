#include "importers/sources/columns.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "importers/tables/parquet_table.h"
#include "importers/tables/partitions.h"
#include "importers/tables/sqlite_table.h"
#include "importers/tables/text_table.h"

namespace millrace::importers {
namespace {

template <class Predicate>
std::vector<std::size_t> columns_where(const Table& table, const Predicate& predicate) {
  std::vector<std::size_t> found;
  for (std::size_t column = 0; column < table.fields.size(); ++column) {
    if (predicate(table.fields[column])) found.push_back(column);
  }
  return found;
}

}  // namespace

TablePtr open_table(const Input& input, const TextOptions& options, std::uint64_t memory_limit) {
  if (input.format == Format::kMatrixMarket) {
    fail(Kind::kInvalid,
         "{} is a Matrix Market file, which is read only as a graph's edges. Load it with "
         "scipy.io.mmread, and save it with scipy.sparse.save_npz(path, matrix.tocsr()) or "
         "numpy.save.",
         input.name);
  }
  if (input.format == Format::kSqlite) return open_sqlite_table(input);
  return with_partitions(input.format == Format::kParquet ? open_parquet_table(input, memory_limit)
                                                          : open_text_table(input, options),
                         input);
}

bool is_none(std::string_view given) {
  return boost::iequals(given, "none");
}

bool has_name(const Table& table, const std::string& name) {
  return !name.empty() && std::ranges::any_of(table.fields, [&](const Field& field) {
    return boost::iequals(field.name, name);
  });
}

std::size_t find_column(const Table& table, const std::string& given, std::string_view flag) {
  auto found = columns_where(table, [&](const Field& field) { return field.name == given; });
  if (found.empty()) {
    found =
        columns_where(table, [&](const Field& field) { return boost::iequals(field.name, given); });
  }
  if (found.size() == 1) return found[0];
  if (found.size() > 1) {
    fail(Kind::kInvalid, "{} has {} columns named {}. Give {} the number of one, counting from 1.",
         table.name, found.size(), excerpt(given), flag);
  }
  const std::vector<std::size_t> live = live_columns(table);
  if (boost::iequals(given, "last")) return live.back();
  const Integer number = to_integer(std::string_view(given)).value_or(0);
  if (number >= 1 && number <= std::ssize(table.fields)) return number - 1;
  fail(Kind::kInvalid,
       "{} is {}, and {} has no such column. It has {}. Give a name, or a number counting from 1.",
       flag, excerpt(given), table.name,
       table.has_names() ? list_columns(table, live)
                         : counted(table.fields.size(), "column") + " and no header");
}

std::optional<std::size_t> column_meaning(const Table& table, Meaning meaning,
                                          std::string_view flag) {
  const auto found =
      columns_where(table, [&](const Field& field) { return name_means(field.name, meaning); });
  if (found.size() > 1) {
    fail(Kind::kInvalid,
         "{} has the columns {}, and only one of them can be used. Choose it with {}.", table.name,
         list_columns(table, found), flag);
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::optional<std::size_t> column_for_type(const Table& table, const std::string& type) {
  const auto is_for_type = [&](const Field& field) {
    return kind_named(field.name) == kind_named(type);
  };
  if (std::ranges::count_if(table.fields, is_for_type) != 1) return std::nullopt;
  return std::ranges::find_if(table.fields, is_for_type) - table.fields.begin();
}

bool is_index(const Table& table, std::size_t column) {
  const std::string& name = table.fields[column].name;
  return table.fields[column].is_index || name_means(name, Meaning::kIndex) ||
         (column == 0 && name.empty() && table.has_names());
}

std::vector<std::size_t> live_columns(const Table& table) {
  const auto is_dead = [&](std::size_t column) {
    const Field& field = table.fields[column];
    return field.name.empty() && std::ranges::all_of(field.sample, &std::string::empty) &&
           !field.sample.empty();
  };
  std::size_t first = 0;
  std::size_t end = table.fields.size();
  while (end > 1 && (table.fields[end - 1].is_partition || is_dead(end - 1))) --end;
  while (first + 1 < end && is_dead(first)) ++first;
  std::vector<std::size_t> live;
  for (; first < end; ++first) live.push_back(first);
  return live;
}

std::string list_columns(const Table& table, std::span<const std::size_t> columns) {
  constexpr std::size_t kMostListed = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(columns.size(), kMostListed); ++i) {
    if (i > 0) text += i + 1 == columns.size() ? " and " : ", ";
    text += table.title(columns[i]);
  }
  if (columns.size() > kMostListed)
    text += fmt::format(" and {} more", commas(columns.size() - kMostListed));
  return text;
}

bool is_mostly_text(const Field& field) {
  return text_lead(field) > 0;
}

}  // namespace millrace::importers
