#include "importers/writers/column_survey.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <set>

#include "base/text.h"
#include "importers/sources/id_column.h"
#include "importers/tables/dates.h"

namespace millrace::importers {
namespace {

constexpr std::array<std::string_view, 3> kOrderNames{"day first", "month first", "year first"};
constexpr std::array<std::string_view, 3> kOrderFlags{"dmy", "mdy", "ymd"};

void add_symbol(std::array<std::string_view, 2>& extremes, std::string_view symbol) {
  if (symbol.empty()) return;
  extremes = {extremes[0].empty() ? symbol : std::min(extremes[0], symbol),
              std::max(extremes[1], symbol)};
}

unsigned day_of_month(double seconds) {
  const std::chrono::days days(static_cast<int>(std::floor(seconds / 86'400)));
  return static_cast<unsigned>(std::chrono::year_month_day(std::chrono::sys_days(days)).day());
}

/// A version, or a postal code with its extension.
bool is_code(std::string_view text) {
  return text.find_first_not_of("0123456789.-") == std::string_view::npos &&
         (std::ranges::count(text, '.') >= 2 || (text.size() == 10 && text[5] == '-'));
}

/// As "PC 17599" and "3fa9" are, and neither "12 kg", "<5" nor "pending".
bool is_part_number(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  return std::any_of(std::ranges::find_if(text, is_letter), text.end(),
                     [](unsigned char c) { return std::isdigit(c) != 0; });
}

/// No program that writes 950 without decimals writes 1.2 as "1.200". Returns such a cell.
std::optional<std::string_view> doubtful_point(std::span<const std::string_view> cells) {
  std::optional<std::string_view> padded;
  std::set<std::string_view> whole;
  for (const std::string_view cell : cells) {
    if (!read_amount(cell, ',') || cell.find(',') != std::string_view::npos) return std::nullopt;
    if (cell.find('.') == std::string_view::npos) {
      whole.insert(cell);
    } else if (!padded && cell.ends_with('0')) {
      padded = cell;
    }
  }
  // A single whole number may be a stand-in, such as 0.
  return whole.size() > 1 ? padded : std::nullopt;
}

}  // namespace

char decimal_mark_of(const Table& table, std::size_t column, const ImportOptions& options) {
  const Field& field = table.fields[column];
  if (field.type == Field::kDecimal) return '.';
  if (options.node_text.decimal_mark) return *options.node_text.decimal_mark;
  std::vector<std::string_view> cells(field.sample.begin(), field.sample.end());
  std::erase_if(cells, [&](std::string_view cell) {
    return is_blank_word(cell) || std::ranges::count(options.missing, cell) > 0;
  });
  const auto reads_all = [&](char mark) {
    return std::ranges::all_of(cells, [&](std::string_view cell) {
      return to_number(cell, mark) || read_amount(cell, mark);
    });
  };
  const auto is_pair_of_bits = [](std::string_view cell) {
    return cell.size() == 3 && cell[1] == ',' &&
           cell.find_first_not_of("01,") == std::string_view::npos;
  };
  if (!cells.empty() && std::ranges::all_of(cells, is_pair_of_bits)) {
    fail(
        Kind::kInvalid,
        "{} of {} holds {}, which could be one number or a list of two.\nPass --decimal-mark comma "
        "if it is one number, or else --decimal-mark point.",
        table.title(column), table.name, excerpt(cells[0]));
  }
  const char usual = table.decimal_mark.value_or('.');
  const char other = usual == '.' ? ',' : '.';
  if (!reads_all(usual)) return reads_all(other) ? other : usual;
  if (const auto cell = usual == '.' ? doubtful_point(cells) : std::nullopt) {
    fail(
        Kind::kInvalid,
        "{} of {} holds {} beside whole numbers, so its point could mark thousands or "
        "decimals.\nPass --decimal-mark comma if it marks thousands, or else --decimal-mark point.",
        table.title(column), table.name, excerpt(*cell));
  }
  return usual;
}

bool CellFormat::is_blank(const Cell& cell) const {
  if (is_empty(cell)) return true;
  if (!missing->empty() && (std::ranges::count(*missing, to_text(cell)) > 0 ||
                            std::ranges::count(*missing, category_of(cell, decimal_mark)) > 0))
    return true;
  const auto* text = std::get_if<std::string_view>(&cell);
  if (!text || has_words || (text->front() >= '1' && text->front() <= '9')) return false;
  return is_blank_word(*text);
}

std::optional<double> CellFormat::value_of(const Cell& cell) const {
  const auto* text = std::get_if<std::string_view>(&cell);
  if (kind == ColumnKind::kDate)
    return text ? read_date(*text).at(static_cast<std::size_t>(date_order)) : std::nullopt;
  if (const auto number = to_number(cell, decimal_mark)) return number;
  const auto amount = text ? read_amount(*text, decimal_mark) : std::nullopt;
  return amount ? std::optional(amount->value) : std::nullopt;
}

std::vector<std::string_view> list_items(std::string_view text) {
  constexpr std::string_view kBetween = ", \t\r\n";
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<std::string_view> items;
  for (std::size_t start = 0;
       (start = text.find_first_not_of(kBetween)) != std::string_view::npos;) {
    text.remove_prefix(start);
    text.remove_prefix(items.emplace_back(text.substr(0, text.find_first_of(kBetween))).size());
  }
  return items;
}

std::size_t list_length(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return 0;
  const std::vector<std::string_view> items = list_items(text);
  // NumPy prints "..." for the middle of a long array, and that cell must be refused.
  const auto fits = [](std::string_view item) {
    return to_number(item) || is_missing(item) || item == "...";
  };
  return std::ranges::all_of(items, fits) ? items.size() : 0;
}

void ColumnSurvey::Example::add(std::string_view cell, const Rows& rows, std::size_t at) {
  constexpr std::size_t kLongest = 200;
  cell = cell.substr(0, kLongest);
  if (*this) {
    has_others = has_others || cell != text;
  } else {
    *this = {rows.first + at, rows.place(at), std::string(cell)};
  }
}

void ColumnSurvey::Example::add(const Example& other) {
  if (!other) return;
  const bool several = has_others || other.has_others || (*this && text != other.text);
  if (other.row < row) *this = other;
  has_others = several;
}

double ColumnSurvey::add(const Cell& cell, const CellFormat& format, const Rows& rows,
                         std::size_t row) {
  const std::optional<double> number = to_number(cell, format.decimal_mark);
  if ((number && std::isnan(*number)) ||
      ((!number || !format.missing->empty()) && format.is_blank(cell))) {
    ++blanks_;
    return NAN;
  }
  ++present_;
  const auto* text = std::get_if<std::string_view>(&cell);
  if (!number) return add_text(*text, format.decimal_mark, rows, row);
  if (text) {
    booleans_ += static_cast<int>(text->back() == 'e' || text->back() == 'E');
    padded_ += static_cast<int>(is_zero_padded(*text));
  }
  if (text && std::abs(*number) > 1 && !forms_[Amount::kPlain])
    forms_[Amount::kPlain].add(*text, rows, row);
  return add_number(*number, cell, rows, row);
}

double ColumnSurvey::add_number(double value, const Cell& cell, const Rows& rows, std::size_t row) {
  if (numbers_++ == 0) not_date_.add(to_text(cell), rows, row);
  if (std::isfinite(value)) {
    range_.add(value);
  } else {
    infinite_.add(to_text(cell), rows, row);
  }
  return value;
}

double ColumnSurvey::add_text(std::string_view text, char decimal_mark, const Rows& rows,
                              std::size_t row) {
  if (add_date(text, rows, row)) {
    not_number_.add(text, rows, row);
    return NAN;
  }
  const auto amount = read_amount(text, decimal_mark);
  const auto other = read_amount(text, decimal_mark == '.' ? ',' : '.');
  if (amount) {
    shows_mark_ = shows_mark_ || !other;
    if (other && other->value != amount->value) either_mark_.add(text, rows, row);
    add_symbol(currencies_, amount->currency);
    add_symbol(units_, amount->unit);
    if (amount->form != Amount::kPlain || std::abs(amount->value) > 1)
      forms_.at(amount->form).add(text, rows, row);
    return add_number(amount->value, text, rows, row);
  }
  not_number_.add(text, rows, row);
  not_date_.add(text, rows, row);
  const bool is_ip_address =
      std::ranges::count(text, '.') == 3 && text.find(',') == std::string_view::npos;
  if ((other && !is_ip_address) || looks_numeric(text)) {
    ++with_other_mark_;
    other_mark_.add(text, rows, row);
  } else if (const std::size_t length = list_length(text); length > 0) {
    ++lists_;
    list_width_ = std::max(list_width_, length);
  } else if (is_code(text)) {
    ++codes_;
  } else if (is_part_number(text)) {
    ++part_numbers_;
  }
  return NAN;
}

bool ColumnSurvey::add_date(std::string_view text, const Rows& rows, std::size_t row) {
  const DateReadings readings = read_date(text);
  if (readings == DateReadings()) return false;
  ++dates_;
  for (std::size_t order = 0; order < readings.size(); ++order) {
    const std::optional<double> date = readings.at(order);
    if (!date) not_in_order_.at(order).add(text, rows, row);
    if (date == readings.at((order + 1) % readings.size())) continue;
    differs_from_next_order_.at(order).add(text, rows, row);
    if (date) days_.at(order) |= 1U << day_of_month(*date);
  }
  return true;
}

void ColumnSurvey::add(const ColumnSurvey& other) {
  for (const auto count :
       {&ColumnSurvey::blanks_, &ColumnSurvey::present_, &ColumnSurvey::numbers_,
        &ColumnSurvey::booleans_, &ColumnSurvey::padded_, &ColumnSurvey::with_other_mark_,
        &ColumnSurvey::dates_, &ColumnSurvey::lists_, &ColumnSurvey::codes_,
        &ColumnSurvey::part_numbers_})
    this->*count += other.*count;
  for (const auto example :
       {&ColumnSurvey::not_number_, &ColumnSurvey::not_date_, &ColumnSurvey::infinite_,
        &ColumnSurvey::other_mark_, &ColumnSurvey::either_mark_})
    (this->*example).add(other.*example);
  for (std::size_t order = 0; order < not_in_order_.size(); ++order) {
    days_.at(order) |= other.days_.at(order);
    not_in_order_.at(order).add(other.not_in_order_.at(order));
    differs_from_next_order_.at(order).add(other.differs_from_next_order_.at(order));
  }
  for (std::size_t form = 0; form < forms_.size(); ++form)
    forms_.at(form).add(other.forms_.at(form));
  list_width_ = std::max(list_width_, other.list_width_);
  shows_mark_ = shows_mark_ || other.shows_mark_;
  range_.add(other.range_);
  for (const std::string_view currency : other.currencies_) add_symbol(currencies_, currency);
  for (const std::string_view unit : other.units_) add_symbol(units_, unit);
}

class ColumnSurvey::Verdict {
 public:
  Verdict(const ColumnSurvey& seen, const Table& table, std::size_t column,
          const ImportOptions& options, Report& report)
      : seen_(&seen), table_(&table), column_(column), options_(&options), report_(&report) {}

  ColumnKind kind() const {
    const ColumnSurvey& seen = *seen_;
    const Field::Type type = table_->fields[column_].type;
    if (seen.present_ == 0) return ColumnKind::kNumber;
    if (seen.dates_ == seen.present_) return ColumnKind::kDate;
    if (2 * seen.dates_ > seen.present_ || is_one_word_beside(seen.dates_, seen.not_date_))
      refuse_stray(seen.not_date_, seen.dates_, "dates");
    if (seen.padded_ > 0 && !seen.range_.has_fractions) return ColumnKind::kCategory;
    // As "1 month" and "1 year" are, which name plans.
    if (seen.units_[0] != seen.units_[1] && !seen.range_.has_fractions &&
        seen.range_.spread() <= 36)
      return ColumnKind::kCategory;
    if (seen.numbers_ < seen.present_) {
      check_mixture();
      return ColumnKind::kCategory;
    }
    if (type == Field::kDictionary && !seen.range_.has_fractions) return ColumnKind::kCategory;
    check_numbers();
    if (holds_ids()) return ColumnKind::kCategory;
    return type == Field::kBoolean || seen.booleans_ == seen.present_ ? ColumnKind::kBoolean
                                                                      : ColumnKind::kNumber;
  }

  DateOrder date_order() const {
    const auto& unfit = seen_->not_in_order_;
    if (const auto given = options_->date_order;
        given && !unfit.at(static_cast<std::size_t>(*given)))
      return *given;
    if (std::ranges::all_of(unfit, &Example::operator bool)) {
      refuse(unfit[0], fmt::format("which cannot be day first, and {} has {}, which cannot be "
                                   "month first.\nWrite all its dates in one way, such as "
                                   "2024-12-31.",
                                   unfit[1].place, excerpt(unfit[1].text)));
    }
    std::size_t chosen = 0;
    while (unfit.at(chosen)) ++chosen;
    const std::optional<std::size_t> evident = order_by_days();
    chosen = evident.value_or(chosen);
    for (std::size_t order = 0; !evident && order < unfit.size(); ++order) {
      const std::size_t next = (order + 1) % unfit.size();
      const Example& ambiguity = seen_->differs_from_next_order_.at(order);
      if (unfit.at(order) || unfit.at(next) || !ambiguity) continue;
      const auto [first, second] = std::minmax(order, next);
      refuse(ambiguity, fmt::format("which could be {} or {}, as could all its dates.\nPass "
                                    "--date-order {} or --date-order {}.",
                                    kOrderNames.at(first), kOrderNames.at(second),
                                    kOrderFlags.at(first), kOrderFlags.at(second)));
    }
    if (std::ranges::any_of(unfit, &Example::operator bool))
      report_->note("features", "{} has its dates {}", table_->title(column_),
                    kOrderNames.at(chosen));
    return static_cast<DateOrder>(chosen);
  }

  void check_numbers() const {
    const ColumnSurvey& seen = *seen_;
    if (seen.infinite_) {
      refuse(seen.infinite_, fmt::format("which is infinite. Give it a finite value, or pass "
                                         "--missing={} if it means that there is none.",
                                         excerpt(seen.infinite_.text)));
    }
    if (seen.either_mark_ && !seen.shows_mark_ && !table_->decimal_mark &&
        !options_->node_text.decimal_mark) {
      const bool has_comma = seen.either_mark_.text.find(',') != std::string::npos;
      refuse(seen.either_mark_,
             fmt::format("whose {0} could mark thousands or decimals.\nPass --decimal-mark {1} if "
                         "it marks thousands, or else --decimal-mark {0}.",
                         has_comma ? "comma" : "point", has_comma ? "point" : "comma"));
    }
    check_units();
    for (const auto& [symbols, what] :
         {std::pair(seen.currencies_, "currency"), {seen.units_, "unit"}}) {
      if (symbols[0] == symbols[1]) continue;
      fail(Kind::kInvalid,
           "{0} of {1} has amounts in {2} and in {3}. Convert them to one {4}, or put the {4} in a "
           "column of its own. If they are names of categories, pass --categories.",
           table_->title(column_), table_->name, symbols[0], symbols[1], what);
    }
  }

 private:
  /// 45 beside "45%" may be the same, and "59:30" beside "1:02:10" is in minutes or in hours.
  void check_units() const {
    using enum Amount::Form;
    for (const auto& [one, other] : {std::pair(kPlain, kPercent),
                                     {kPlain, kTimeOfDay},
                                     {kPlain, kLongPair},
                                     {kPlain, kClock},
                                     {kPlain, kMinutesSeconds},
                                     {kLongPair, kClock},
                                     {kLongPair, kMinutesSeconds},
                                     {kTimeOfDay, kMinutesSeconds}}) {
      const Example& first = seen_->forms_.at(one);
      const Example& second = seen_->forms_.at(other);
      if (!first || !second) continue;
      refuse(first, fmt::format("whose unit is unclear beside {} of {}.\nWrite all its values in "
                                "one way, or pass --missing={} if it means that there is no value.",
                                excerpt(second.text), second.place, excerpt(first.text)));
    }
  }

  /// As "never" stands beside dates, however often.
  bool is_one_word_beside(std::uint64_t values, const Example& stray) const {
    return values >= std::min<std::uint64_t>(10, seen_->present_) && !stray.has_others;
  }

  /// 31/12/24 is a date with its year first too, but a column's dates do not fall on a few days of
  /// the month in one reading and on nearly all in another by chance.
  std::optional<std::size_t> order_by_days() const {
    std::optional<std::size_t> found;
    for (std::size_t order = 0; order < seen_->days_.size(); ++order) {
      const int days = std::popcount(seen_->days_.at(order));
      if (seen_->not_in_order_.at(order) || days <= 15) continue;
      if (found || days < 25) return std::nullopt;
      found = order;
    }
    return found;
  }

  /// Whole numbers under a name like "branch_id" are no quantity.
  bool holds_ids() const {
    const std::string& name = table_->fields[column_].name;
    // PAID and VALID are no ids.
    const bool is_word = name.ends_with("ID") && name.size() > 2 && name[name.size() - 3] >= 'A' &&
                         name[name.size() - 3] <= 'Z';
    // With times, later rows would have a say in the spread.
    return ends_in_id(name) && !is_word && !seen_->range_.has_fractions &&
           (seen_->range_.spread() >= 2 || options_->keeps_columns_raw);
  }

  /// Numbers beside words are categories if they are like 1, 2 and "3+", or like part numbers.
  void check_mixture() const {
    const ColumnSurvey& seen = *seen_;
    const std::uint64_t words = seen.present_ - seen.numbers_;
    if (2 * seen.with_other_mark_ > words &&
        2 * (seen.numbers_ + seen.with_other_mark_) > seen.present_) {
      refuse(seen.other_mark_,
             fmt::format("which is a number only with the other decimal mark.\nPass --decimal-mark "
                         "point or comma and write all numbers that way, or pass --categories {}.",
                         table_->flag_value(column_)));
    }
    if (seen.codes_ == words && words >= 3) return;
    const bool mostly = seen.numbers_ > words;
    const bool are_levels = !seen.range_.has_fractions && seen.range_.spread() <= 20;
    const bool are_few = mostly && (words <= 2 || 10 * words <= seen.present_);
    const bool are_strays = are_levels ? are_few && (words < 5 || 50 * words < seen.present_)
                                       : are_few || (mostly && seen.range_.has_fractions) ||
                                             is_one_word_beside(seen.numbers_, seen.not_number_);
    if (are_strays)
      refuse_stray(seen.not_number_, seen.numbers_,
                   seen.booleans_ == seen.numbers_ ? "true or false" : "numbers");
    if (2 * seen.part_numbers_ > words || are_levels || 5 * seen.numbers_ < seen.present_) return;
    refuse_stray(seen.not_number_, seen.numbers_, "numbers");
  }

  [[noreturn]] void refuse_stray(const Example& stray, std::uint64_t count,
                                 std::string_view what) const {
    refuse(stray, fmt::format("and {0} of its {1} values are {2}.\nMend that cell, or pass "
                              "--missing={3} if it means that there is no value, --categories {4} "
                              "if the column holds categories, or --drop-columns {4}.",
                              commas(count), commas(seen_->present_), what, excerpt(stray.text),
                              table_->flag_value(column_)));
  }

  [[noreturn]] void refuse(const Example& cell, std::string_view why) const {
    fail(Kind::kInvalid, "{}: {} holds {}, {}", cell.place, table_->title(column_),
         excerpt(cell.text), why);
  }

  const ColumnSurvey* seen_;
  const Table* table_;
  std::size_t column_;
  const ImportOptions* options_;
  Report* report_;
};

void ColumnSurvey::decide(const Table& table, std::size_t column, bool is_category,
                          const ImportOptions& options, CellFormat& format, Report& report) const {
  const Verdict verdict(*this, table, column, options, report);
  format.kind = is_category ? ColumnKind::kCategory : verdict.kind();
  if (format.kind == ColumnKind::kDate) format.date_order = verdict.date_order();
  format.has_words = numbers_ + dates_ < present_;
}

void ColumnSurvey::check_amounts(const Table& table, std::size_t column,
                                 const ImportOptions& options, Report& report) const {
  Verdict(*this, table, column, options, report).check_numbers();
}

}  // namespace millrace::importers
