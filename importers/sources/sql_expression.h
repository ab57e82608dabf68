#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "importers/tables/table.h"

namespace millrace::importers {

/// What SQL calls a column: its own name, or "column3" for a third one that has none.
std::string sql_name(const Table& table, std::size_t column);

/// The columns whose names an SQL expression has in it. It is shown no others. Refuses text that is
/// more than one expression.
std::vector<std::size_t> columns_named(std::string_view expression, const Table& table);

/// The text between two of `quote`: ' for a string, and " for a name.
std::string sql_quoted(std::string_view text, char quote);

}  // namespace millrace::importers
