#pragma once

#include <string>
#include <vector>

#include "importers/io/input.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// What an SQLite database declares of one of its tables.
struct DeclaredTable {
  struct ForeignKey {
    std::string column;
    std::string table;
    std::string to;  ///< Empty for that table's primary key.
  };

  std::string name;
  std::vector<std::string> primary_key = {};
  std::vector<ForeignKey> foreign_keys = {};  ///< Those of one column.
  std::vector<std::string> blobs = {};
};

/// Its ordinary tables, by name. Views and virtual tables run code of the file's, and are left out.
std::vector<DeclaredTable> list_tables(const Path& database);

/// The table that the input's key names, or the only one. The database is never written to.
TablePtr open_sqlite_table(const Input& input);

}  // namespace millrace::importers
