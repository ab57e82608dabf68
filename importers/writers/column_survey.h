#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/dataset/columns.h"
#include "importers/options.h"
#include "importers/report.h"
#include "importers/tables/amounts.h"
#include "importers/tables/table.h"
#include "importers/writers/value_range.h"

namespace millrace::importers {

/// How the cells of a table's column are read.
struct CellFormat {
  ColumnKind kind = ColumnKind::kNumber;
  char decimal_mark = '.';
  DateOrder date_order = DateOrder::kDayFirst;
  bool has_words = false;  ///< Then NA and None are values, as they are for Namibia or a plan.
  const std::vector<std::string>* missing = nullptr;  ///< The words of --missing.

  bool is_blank(const Cell& cell) const;

  /// The value of a number, a boolean or a date that is not blank.
  std::optional<double> value_of(const Cell& cell) const;
};

/// The decimal mark of a column's first rows: the flag's, or else the table's unless only the other
/// one reads them. Refuses a column in which "1.200" stands beside "950", and no cell tells more.
char decimal_mark_of(const Table& table, std::size_t column, const ImportOptions& options);

/// The items of "[1.5, 2]" as pandas saves a list, "[1.5 2. ]" as it saves an array, or "0,1,0".
std::vector<std::string_view> list_items(std::string_view text);

/// The length of such a list of numbers in brackets. 0 for any other text.
std::size_t list_length(std::string_view text);

/// Tells what a column holds, from all its cells in any order.
class ColumnSurvey {
 public:
  /// Takes note of a cell, and returns it as a number, or NaN if it is none.
  double add(const Cell& cell, const CellFormat& format, const Rows& rows, std::size_t row);
  void add(const ColumnSurvey& other);

  bool has_only_numbers() const { return numbers_ == present_ && padded_ == 0; }
  /// Whether it has numbers or dates beside other values.
  bool is_mixed() const {
    return (numbers_ > 0 && !has_only_numbers()) || (dates_ > 0 && dates_ < present_);
  }
  std::uint64_t blanks() const { return blanks_; }
  const ValueRange& range() const { return range_; }

  /// The length of its lists, if most of its cells are lists of numbers. Otherwise 0.
  std::size_t list_width() const { return 2 * lists_ > present_ ? list_width_ : 0; }

  /// Sets the format's kind, and how its cells are read. Refuses a column that could be read in two
  /// ways, and one of numbers or dates with a few cells that are neither.
  void decide(const Table& table, std::size_t column, bool is_category,
              const ImportOptions& options, CellFormat& format, Report& report) const;

  /// For a column that must hold numbers. Refuses a doubtful decimal mark, or two currencies.
  void check_amounts(const Table& table, std::size_t column, const ImportOptions& options,
                     Report& report) const;

 private:
  /// The first cell of some sort.
  struct Example {
    std::uint64_t row = UINT64_MAX;
    std::string place;
    std::string text;
    bool has_others = false;  ///< Of that sort, and spelt in another way.

    explicit operator bool() const { return row != UINT64_MAX; }
    void add(std::string_view cell, const Rows& rows, std::size_t at);
    void add(const Example& other);
  };

  class Verdict;

  double add_number(double value, const Cell& cell, const Rows& rows, std::size_t row);
  double add_text(std::string_view text, char decimal_mark, const Rows& rows, std::size_t row);
  bool add_date(std::string_view text, const Rows& rows, std::size_t row);

  std::uint64_t blanks_ = 0;
  std::uint64_t present_ = 0;
  std::uint64_t numbers_ = 0;  ///< Booleans and amounts too.
  std::uint64_t booleans_ = 0;
  std::uint64_t padded_ = 0;
  std::uint64_t with_other_mark_ = 0;  ///< Numbers only if the decimal mark were the other one.
  std::uint64_t dates_ = 0;
  std::uint64_t lists_ = 0;
  std::uint64_t codes_ = 0;  ///< Such as "1.2.3" and "02134-1001".
  std::uint64_t part_numbers_ = 0;
  std::size_t list_width_ = 0;
  bool shows_mark_ = false;  ///< Some amount can be read with this decimal mark alone.
  ValueRange range_;
  std::array<std::string_view, 2> currencies_;  ///< The first and the last, by their bytes.
  std::array<std::string_view, 2> units_;       ///< Likewise.
  std::array<Example, Amount::kForms> forms_;   ///< The plain one is above 1 in size.
  Example not_number_;
  Example not_date_;
  Example infinite_;
  Example other_mark_;
  Example either_mark_;
  std::array<std::uint32_t, 3> days_{};  ///< A bit for each day of a month, in doubtful dates.
  std::array<Example, 3> not_in_order_;
  std::array<Example, 3> differs_from_next_order_;
};

}  // namespace millrace::importers
