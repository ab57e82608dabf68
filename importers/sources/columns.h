#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/tables/column_names.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// An input that is text, Parquet or a table of a database.
TablePtr open_table(const Input& input, const TextOptions& options, std::uint64_t memory_limit);

/// Whether a flag's value is "none", in any case.
bool is_none(std::string_view given);

/// Whether a column has this name, in any letter case.
bool has_name(const Table& table, const std::string& name);

/// The column that `flag` names: by its name in any case, by its number from 1, or as "last".
std::size_t find_column(const Table& table, const std::string& given, std::string_view flag);

/// The one column whose name has this meaning, if any. Refuses two, and names `flag`.
std::optional<std::size_t> column_meaning(const Table& table, Meaning meaning,
                                          std::string_view flag);

/// The one column that is named for a type, as "user_id" is for "users".
std::optional<std::size_t> column_for_type(const Table& table, const std::string& type);

/// Whether the column holds the row labels that pandas or R saves, by its name or its lack of one.
bool is_index(const Table& table, std::size_t column);

/// All but the partitions, and the nameless, empty columns that a separator at the start or end of
/// each line makes.
std::vector<std::size_t> live_columns(const Table& table);

/// The first few of the columns' titles: `"a", "b", "c" and 12 more`.
std::string list_columns(const Table& table, std::span<const std::size_t> columns);

/// Whether most of the sample's values are neither numbers nor missing.
bool is_mostly_text(const Field& field);

}  // namespace millrace::importers
