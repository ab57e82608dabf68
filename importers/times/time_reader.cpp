#include "importers/times/time_reader.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/time_columns.h"
#include "importers/tables/dates.h"
#include "importers/writers/column_survey.h"

namespace millrace::importers {
namespace {

constexpr std::array<std::string_view, 6> kScaleWords{
    "Unix seconds", "Unix milliseconds",   "Unix microseconds", "Unix nanoseconds",
    "ticks",        "a spreadsheet's days"};
constexpr std::array<std::string_view, 3> kOrderWords{"day first", "month first", "year first"};

InstantReadings readings_of(const Cell& cell) {
  const auto* const text = std::get_if<std::string_view>(&cell);
  return text ? read_instant(*text) : InstantReadings();
}

bool depends_on_order(const InstantReadings& readings) {
  return readings[0] != readings[1] || readings[1] != readings[2];
}

bool is_blank_time(const Cell& cell) {
  const auto* const text = std::get_if<std::string_view>(&cell);
  return text ? is_blank_word(*text) : is_missing(cell);
}

}  // namespace

TimeReader::TimeReader(const TimeSource& source, const ImportOptions& options, const Work& work)
    : source_(source),
      spelling_(spelling_of(source.field(), options.time.scale)),
      scale_is_given_(options.time.scale.has_value()),
      order_(options.date_order) {
  const Table& table = *source.rows.table;
  const std::string title = table.title(source.columns[0]);
  const std::vector<std::string>& sample = source.field().sample;
  if (spelling_.kind == TimeSpelling::kDates && options.time.scale == TimeScale::kTicks) {
    fail(Kind::kInvalid,
         "{} of {} holds no numbers, so its times cannot be ticks. Leave out --time-unit.", title,
         table.name);
  }
  if (spelling_.kind == TimeSpelling::kCompactDates && sample[0].size() == 10) {
    fail(
        Kind::kInvalid,
        "{} of {} holds {}, which could be Unix seconds, or a date and its hour.\nPass --time-unit "
        "s if they are seconds. If they are dates, write them as in 2024-01-31 13:00.",
        title, table.name, excerpt(sample[0]));
  }
  if (spelling_.kind == TimeSpelling::kNumbers && source.columns.size() > 1 && !sample.empty()) {
    fail(Kind::kInvalid,
         "{} of {} holds numbers, so a time of day cannot be added to it. Name one --time-column.",
         title, table.name);
  }
  if (!options.time.offset.empty())
    offset_ = flag_duration(options.time.offset, unit(), "--time-offset");
  if (!order_ && std::ranges::any_of(sample, depends_on_order, read_instant))
    settle_date_order(options, work);
}

void TimeReader::settle_date_order(const ImportOptions& options, const Work& work) {
  const Table& table = *source_.rows.table;
  const std::vector<std::string> no_words;
  CellFormat format{.missing = &no_words};
  std::vector<ColumnSurvey> surveys(work.threads);
  work.progress->begin("looking at the dates");
  table.scan(std::span(source_.columns).first(1), Order::kAny, work, [&](const Rows& rows) {
    ColumnSurvey seen;
    for (std::size_t row = 0; row < rows.count; ++row) {
      const Cell cell = rows.columns[0].at(row);
      if (readings_of(cell) == InstantReadings()) date_at(cell, rows, row);
      seen.add(cell, format, rows, row);
    }
    surveys[rows.thread].add(seen);
  });
  for (const ColumnSurvey& other : std::span(surveys).subspan(1)) surveys[0].add(other);
  Report unseen;
  surveys[0].decide(table, source_.columns[0], /*is_category=*/false, options, format, unseen);
  order_ = format.date_order;
}

Time TimeReader::at(const Rows& rows, std::size_t row) const {
  const Cell cell = rows.columns[0].at(row);
  Time time = spelling_.kind == TimeSpelling::kDates ? date_at(cell, rows, row)
                                                     : number_at(cell, rows, row);
  if (source_.columns.size() > 1) {
    if (time % kDay != 0)
      refuse(rows, row, 0, "which has a time of day already. Name it alone as --time-column.");
    time += clock_at(rows, row);
  }
  return shifted(time, offset_);
}

Time TimeReader::date_at(const Cell& cell, const Rows& rows, std::size_t row) const {
  const InstantReadings readings = readings_of(cell);
  if (readings == InstantReadings()) {
    refuse_blank(cell, rows, row);
    refuse(rows, row, 0,
           "which is no date. Write it as in 2024-01-31 or 2024-01-31T12:30:00Z, or choose another "
           "--time-column (or none).");
  }
  if (!order_ && depends_on_order(readings)) {
    refuse(rows, row, 0,
           "and the dates before it have their year first.\nWrite them all in one way, or pass "
           "--date-order dmy or --date-order mdy.");
  }
  const auto order = static_cast<std::size_t>(order_.value_or(DateOrder::kYearFirst));
  if (const std::optional<Time> time = readings.at(order)) return *time;
  refuse(rows, row, 0,
         fmt::format("which cannot be {}. Mend it, or choose another --date-order.",
                     kOrderWords.at(order)));
}

Time TimeReader::number_at(const Cell& cell, const Rows& rows, std::size_t row) const {
  const bool compact = spelling_.kind == TimeSpelling::kCompactDates;
  const std::optional<Time> time =
      compact ? compact_date(cell) : scaled_time(cell, spelling_.scale, rows.decimal_mark);
  const std::string_view others =
      compact ? "dates like 20240131" : kScaleWords.at(static_cast<std::size_t>(spelling_.scale));
  if (!time) {
    refuse_blank(cell, rows, row);
    const double number = to_number(cell, rows.decimal_mark).value_or(0);
    if (unit() == TimeUnit::kTicks && number != std::floor(number)) {
      refuse(rows, row, 0,
             "a fraction of no known unit.\nPass --time-unit s if these are seconds, or "
             "--time-unit excel if they are a spreadsheet's days. Or make them "
             "whole numbers, or pass --time-column none.");
    }
    refuse(rows, row, 0,
           fmt::format("among {}. Write all times in one way and with all their digits, or pass "
                       "--time-unit if they are in another unit.",
                       others));
  }
  // A stand-in such as 0, and a time in a coarser unit, fall within days of 1970.
  constexpr Time kNear = 10'000'000 * kSecond;
  if (!compact && !scale_is_given_ && unit() != TimeUnit::kTicks &&
      (std::abs(*time) < kNear || std::abs(*time) >= 1000 * kNear)) {
    refuse(rows, row, 0,
           fmt::format("and the others seem to be {}, which would make it {}.\nMend it, or say "
                       "what they count with --time-unit: s, ms, us, ns or ticks.",
                       others, time_text(*time, unit())));
  }
  return *time;
}

Time TimeReader::clock_at(const Rows& rows, std::size_t row) const {
  const Cell cell = rows.columns[1].at(row);
  if (is_blank_time(cell)) return 0;
  const bool is_typed = source_.rows.table->fields[source_.columns[1]].type == Field::kTimeOfDay;
  const std::optional<Time> time =
      is_typed ? scaled_time(cell, TimeScale::kSeconds, '.') : time_of_day(to_text(cell));
  if (time) return *time;
  refuse(rows, row, 1, "which is no time of day. Write it as in 13:30:00, or leave it empty.");
}

void TimeReader::refuse(const Rows& rows, std::size_t row, std::size_t which,
                        std::string_view why) const {
  rows.refuse(row, "{} holds {}, {}", source_.rows.table->title(source_.columns[which]),
              excerpt(to_text(rows.columns[which].at(row))), why);
}

void TimeReader::refuse_blank(const Cell& cell, const Rows& rows, std::size_t row) const {
  if (!is_blank_time(cell)) return;
  rows.refuse(row,
              "{} has no time, and a guess could show a model the future.\nGive the row its time, "
              "remove the row, or pass --time-column none.",
              source_.rows.table->title(source_.columns[0]));
}

std::string TimeReader::describe() const {
  const Table& table = *source_.rows.table;
  std::string spelling = "dates";
  if (spelling_.kind == TimeSpelling::kNumbers) {
    spelling = kScaleWords.at(static_cast<std::size_t>(spelling_.scale));
    if (!scale_is_given_) spelling += " by their size (--time-unit chooses)";
  } else if (order_) {
    spelling += fmt::format(", {}", kOrderWords.at(static_cast<std::size_t>(*order_)));
  }
  return fmt::format("{} of {}, as {}{}", list_columns(table, source_.columns), table.name,
                     spelling, offset_ == 0 ? "" : ", moved by " + duration_text(offset_, unit()));
}

Time shifted(Time time, Time offset) {
  if (std::abs(time + offset) <= kLatestTime) return time + offset;
  fail(Kind::kInvalid, "--time-offset moves the time {} out of range.", time);
}

std::optional<ListedTimes> read_listed_times(const TablePtr& table, TimeUnit unit,
                                             ImportOptions options, const Work& work) {
  const NodeTable listed_rows{table};
  const TimeSource source{listed_rows, time_columns(*table, options)};
  if (source.columns.empty()) return std::nullopt;
  const bool has_numbers = spelling_of(source.field(), {}).kind != TimeSpelling::kDates;
  if (unit == TimeUnit::kTicks && has_numbers) options.time.scale = TimeScale::kTicks;
  const TimeReader reader(source, options, work);
  if (reader.unit() != unit) {
    fail(Kind::kInvalid, "{} of {} holds {}", table->title(source.columns[0]), table->name,
         unit == TimeUnit::kTicks
             ? "dates, and the dataset's times are ticks. Give whole numbers."
             : "numbers of no known unit, and the dataset has real times. Write dates, as in "
               "2024-01-31, or pass --time-unit.");
  }
  ListedTimes listed{source.columns, {}};
  table->scan(source.columns, Order::kRows, work, [&](const Rows& rows) {
    for (std::size_t row = 0; row < rows.count; ++row) listed.times.push_back(reader.at(rows, row));
  });
  return listed;
}

}  // namespace millrace::importers
