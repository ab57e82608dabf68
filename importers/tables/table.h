#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "importers/tables/cell.h"
#include "importers/work.h"

namespace millrace::importers {

/// One column of some rows. A column of lists has each row's values one after another.
struct Column {
  std::vector<std::int64_t> integers;  ///< The values, if a reader could give them all as such.
  std::vector<Cell> cells;             ///< The values otherwise.
  /// By rising index, the cells whose text has spaces around it that are not just layout.
  std::vector<std::pair<std::size_t, std::string_view>> untrimmed;

  Cell at(std::size_t index) const { return cells.empty() ? Cell(integers[index]) : cells[index]; }

  /// The same with those spaces, as an id keeps them.
  Cell exact(std::size_t index) const;

  /// Adds a cell, and trims it if it is text.
  void add(const Cell& cell);

  void clear() {
    integers.clear();
    cells.clear();
    untrimmed.clear();
  }
};

/// Consecutive rows of a table. Its text lives only as long as the visit.
struct Rows {
  int thread = 0;
  std::uint64_t first = 0;  ///< In the whole table, from 0.
  std::size_t count = 0;
  std::vector<Column> columns;
  char decimal_mark = '.';

  std::string_view file;
  bool has_lines = false;
  std::uint64_t first_place = 0;       ///< The line of a text file, or the row of any other.
  std::vector<std::uint32_t> offsets;  ///< Of each row's place from that. Empty: 0, 1, 2 and so on.

  /// "edges.csv, line 12".
  std::string place(std::size_t row) const;

  template <class... Args>
  [[noreturn]] void refuse(std::size_t row, fmt::format_string<Args...> format,
                           Args&&... args) const {
    fail(Kind::kInvalid, "{}: {}", place(row), fmt::format(format, std::forward<Args>(args)...));
  }
};

struct Field {
  /// What Parquet declares, where its cells do not show it.
  enum Type : std::uint8_t { kAny, kBoolean, kDecimal, kDictionary, kTimeOfDay, kDuration };

  std::string name;                      ///< Empty if it has none.
  std::vector<std::string> sample = {};  ///< Its first values. All fields have equally many.
  bool has_lists =
      false;  ///< The file stores a list in each row. Without a width, its text is given.
  std::size_t list_width = 0;  ///< Of lists of numbers that have one length.
  bool is_index = false;       ///< The file says that pandas had its rows' labels in it.
  Type type = kAny;
  bool is_partition = false;  ///< Its values are in the names of folders, as in split=train/.
};

/// How many more of the sample's values are text than numbers. Missing ones do not count.
int text_lead(const Field& field);

enum class Order : std::uint8_t {
  kAny,   ///< Visits run at once, on several threads.
  kRows,  ///< They run one at a time, from the first row to the last.
};

/// Text, Parquet or arrays, seen as rows and columns that can be read again and again.
class Table {
 public:
  using Visit = std::function<void(const Rows&)>;

  Table() = default;
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  virtual ~Table() = default;

  /// Visits every row of the columns `wanted`, which differ, and returns the number of rows.
  virtual std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                             const Visit& visit) const = 0;

  /// Reads the whole table to count them.
  std::uint64_t count_rows(const Work& work) const;

  /// `"age"`, or `column 3` for one that has no name.
  std::string title(std::size_t column) const;

  /// What to pass to a flag that takes this column.
  std::string flag_value(std::size_t column) const;

  bool has_names() const;

  std::string name;
  std::string description;  ///< How it is being read.
  std::string separator;    ///< Empty unless it is text.
  std::vector<Field> fields;
  std::vector<std::string> comments;  ///< The lines of comment above its first row.
  std::uint64_t estimated_rows = 0;
  std::optional<char> decimal_mark;  ///< If a flag or the first rows tell.
  /// Its first row is 0, 1, 2 and so on, as pandas heads nameless columns, and was taken as data.
  bool may_have_header = false;
  mutable std::atomic<std::uint64_t> comments_passed = 0;  ///< Among the rows, by all scans so far.
};

using TablePtr = std::shared_ptr<const Table>;

/// How many rows a field's sample has, if the table has that many and they are not huge.
constexpr std::size_t kSampleRows = 1000;

}  // namespace millrace::importers
