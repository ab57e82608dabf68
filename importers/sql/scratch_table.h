#pragma once

#include <span>
#include <string>
#include <vector>

#include "importers/writers/column_survey.h"

namespace millrace::importers {

/// Rows for DuckDB to read, in a text file: some integers of import's, and then columns of the
/// user's table with the types and values that they would have as features.
class ScratchTable {
 public:
  /// Of only those integers.
  ScratchTable(const Path& path, const std::vector<std::string>& integers);
  ScratchTable(const ScratchTable&) = delete;
  ScratchTable& operator=(const ScratchTable&) = delete;
  ~ScratchTable();  ///< Removes the file.

  /// Adds columns of `table`, which it reads to tell their types.
  void add_columns(const Table& table, std::span<const std::size_t> columns,
                   const ImportOptions& options, const Work& work);

  /// Or those of a table that has no integers.
  void copy_columns(const ScratchTable& other);

  void add_row(std::initializer_list<std::uint64_t> integers);

  /// `places` says where in `rows` the user's columns are.
  void add_row(std::initializer_list<std::uint64_t> integers, const Rows& rows,
               std::span<const std::size_t> places, std::size_t row);

  /// Ends the file, and returns the SQL that reads it.
  std::string finish();

 private:
  enum class Type : std::uint8_t { kInteger, kDouble, kBoolean, kTimestamp, kText };

  struct Source {
    Type type = Type::kText;
    CellFormat format;
  };

  void add_cell(const Source& source, const Cell& cell);
  void flush();

  Path path_;
  OutputFile file_;
  std::uint64_t written_ = 0;
  std::string buffer_;
  std::vector<std::string> declarations_;
  std::vector<Source> sources_;
};

}  // namespace millrace::importers
