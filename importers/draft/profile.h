#pragma once

#include <optional>
#include <string>
#include <vector>

#include "importers/draft/value_sketch.h"
#include "importers/tables/sqlite_table.h"

namespace millrace::importers {

/// What one pass over a column shows.
struct ColumnProfile {
  std::optional<ValueSketch> values;  ///< For a column that could hold ids.
  std::uint64_t filled = 0;
  bool has_text = false;
  Integer largest = 0;  ///< Of its integers.

  std::string fault;         ///< Why import would refuse it as a feature. Empty if it would not.
  bool is_category = false;  ///< It has a fault, and so few values that they may be categories.
};

struct TableProfile {
  std::string name;  ///< Its file's without the endings, or its own in a database.
  Input input;
  TablePtr table;
  std::optional<bool> header = {};  ///< Set if import must be told.
  DeclaredTable declared = {};
  std::uint64_t rows = 0;
  std::vector<ColumnProfile> columns = {};

  const std::string& column_name(std::size_t column) const { return table->fields[column].name; }
};

struct Profiles {
  std::vector<TableProfile> tables;
  std::vector<std::string> unused;  ///< Each file or table that is left out, with the reason.
};

/// Whether the name says that its column holds ids: "id", "user_id", "id_user" or "orderKey".
bool is_key_name(std::string_view name);

/// Reads every table of a folder or of a database once.
Profiles profile_tables(const Path& source, const Work& work);

}  // namespace millrace::importers
