#pragma once

#include <optional>
#include <vector>

#include "importers/report.h"
#include "importers/sources/parts.h"
#include "importers/tables/time_cells.h"

namespace millrace::importers {

/// Reads the cells of a table's time column, or of its date and time of day.
class TimeReader {
 public:
  /// Reads the whole column if its dates may be day first or month first, and refuses it if no date
  /// settles that.
  TimeReader(const TimeSource& source, const ImportOptions& options, const Work& work);

  TimeUnit unit() const { return spelling_.unit(); }

  /// With any --time-offset. The first columns of `rows` are the source's. Refuses a cell that is
  /// missing, or is spelt unlike the others. Safe from any thread.
  Time at(const Rows& rows, std::size_t row) const;

  /// `"sent" of mail.csv, as Unix seconds`.
  std::string describe() const;

 private:
  void settle_date_order(const ImportOptions& options, const Work& work);
  Time date_at(const Cell& cell, const Rows& rows, std::size_t row) const;
  Time number_at(const Cell& cell, const Rows& rows, std::size_t row) const;
  Time clock_at(const Rows& rows, std::size_t row) const;
  [[noreturn]] void refuse(const Rows& rows, std::size_t row, std::size_t which,
                           std::string_view why) const;
  void refuse_blank(const Cell& cell, const Rows& rows, std::size_t row) const;

  TimeSource source_;
  TimeSpelling spelling_;
  bool scale_is_given_;
  std::optional<DateOrder> order_;
  Time offset_ = 0;
};

/// `time` moved by `offset`. Refuses a result that is out of range.
Time shifted(Time time, Time offset);

struct ListedTimes {
  std::vector<std::size_t> columns;  ///< That hold them.
  std::vector<Time> times;           ///< One for each row.
};

/// The time of each row of a list that is about a dataset in `unit`: from --time-column, or from a
/// column that is named like a time. Nothing if there is no such column.
std::optional<ListedTimes> read_listed_times(const TablePtr& table, TimeUnit unit,
                                             ImportOptions options, const Work& work);

}  // namespace millrace::importers
