#include "importers/sql/scratch_table.h"

#include <fmt/ranges.h>

#include <cmath>
#include <mutex>

#include "base/arithmetic.h"
#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/sql_expression.h"
#include "importers/tables/dates.h"

namespace millrace::importers {

ScratchTable::ScratchTable(const Path& path, const std::vector<std::string>& integers)
    : path_(path), file_(path) {
  for (const std::string& name : integers) declarations_.push_back(name + ": 'BIGINT'");
}

ScratchTable::~ScratchTable() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

void ScratchTable::copy_columns(const ScratchTable& other) {
  sources_ = other.sources_;
  std::ranges::copy(other.declarations_, std::back_inserter(declarations_));
}

void ScratchTable::add_columns(const Table& table, std::span<const std::size_t> columns,
                               const ImportOptions& options, const Work& work) {
  if (columns.empty()) return;
  for (const std::size_t column : columns) {
    sources_.push_back({.format = {.decimal_mark = decimal_mark_of(table, column, options),
                                   .missing = &options.missing}});
  }
  std::vector<ColumnSurvey> surveys(columns.size());
  std::mutex mutex;
  work.progress->begin("looking at the labels' columns");
  table.scan(columns, Order::kAny, work, [&](const Rows& rows) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      ColumnSurvey seen;
      for (std::size_t row = 0; row < rows.count; ++row)
        seen.add(rows.columns[i].at(row), sources_[i].format, rows, row);
      const std::scoped_lock lock(mutex);
      surveys[i].add(seen);
    }
  });
  for (std::size_t i = 0; i < columns.size(); ++i) {
    auto& [type, format] = sources_[i];
    const ColumnSurvey& survey = surveys[i];
    const bool is_category = std::ranges::any_of(options.categories, [&](const std::string& name) {
      return simplified(name) == simplified(table.fields[columns[i]].name) ||
             name == fmt::to_string(columns[i] + 1);
    });
    Report unseen;
    survey.decide(table, columns[i], is_category, options, format, unseen);
    if (format.kind == ColumnKind::kDate) {
      type = Type::kTimestamp;
    } else if (format.kind == ColumnKind::kBoolean) {
      type = Type::kBoolean;
    } else if (format.kind == ColumnKind::kNumber || survey.has_only_numbers()) {
      const ValueRange& range = survey.range();
      const bool is_whole = !range.has_fractions && std::abs(range.least) + range.spread() < 9e18;
      type = is_whole ? Type::kInteger : Type::kDouble;
    }
    constexpr std::array kTypeNames{"BIGINT", "DOUBLE", "BOOLEAN", "TIMESTAMP", "VARCHAR"};
    declarations_.push_back(fmt::format("{}: '{}'", sql_quoted(sql_name(table, columns[i]), '\''),
                                        kTypeNames.at(static_cast<std::size_t>(type))));
  }
}

void ScratchTable::add_row(std::initializer_list<std::uint64_t> integers) {
  add_row(integers, {}, {}, 0);
}

void ScratchTable::add_row(std::initializer_list<std::uint64_t> integers, const Rows& rows,
                           std::span<const std::size_t> places, std::size_t row) {
  for (const std::uint64_t integer : integers) {
    const fmt::format_int digits(integer);
    buffer_.append(digits.data(), digits.size()) += ',';
  }
  for (std::size_t i = 0; i < places.size(); ++i) {
    add_cell(sources_[i], rows.columns[places[i]].at(row));
    buffer_ += ',';
  }
  buffer_.back() = '\n';
  if (buffer_.size() > 64 * kKiB) flush();
}

void ScratchTable::add_cell(const Source& source, const Cell& cell) {
  const auto& [type, format] = source;
  // Among words, NA and None are words. What a database writes for NULL is not.
  const auto* const text = std::get_if<std::string_view>(&cell);
  if (format.is_blank(cell) || (text && (*text == "\\N" || *text == "NULL"))) return;
  const auto out = std::back_inserter(buffer_);
  if (type == Type::kText) {
    buffer_ += sql_quoted(to_text(cell), '"');
  } else if (type == Type::kTimestamp) {
    const auto time = read_instant(to_text(cell)).at(static_cast<std::size_t>(format.date_order));
    buffer_ += iso_timestamp(time.value_or(0), kSecond);
  } else if (const auto whole = to_integer(cell, format.decimal_mark)) {
    fmt::format_to(out, "{}", *whole);
  } else if (const double value = format.value_of(cell).value_or(NAN); !std::isnan(value)) {
    fmt::format_to(out, "{}", value);
  }
}

void ScratchTable::flush() {
  file_.write(written_, std::span(buffer_));
  written_ += buffer_.size();
  buffer_.clear();
}

std::string ScratchTable::finish() {
  flush();
  return fmt::format(
      "read_csv({}, columns = {{{}}}, auto_detect = false, header = false, delim = ',', "
      "quote = '\"', escape = '\"', new_line = '\\n', allow_quoted_nulls = false, "
      "hive_partitioning = false, buffer_size = 4000000)",
      sql_quoted(path_.native(), '\''), fmt::join(declarations_, ", "));
}

}  // namespace millrace::importers
