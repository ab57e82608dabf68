#include "scoring/column_reader.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <cmath>

#include "base/text.h"
#include "importers/tables/amounts.h"
#include "importers/tables/dates.h"
#include "importers/writers/column_survey.h"

namespace millrace {
namespace {

std::string folded(const std::string& name) {
  return boost::to_lower_copy(name, std::locale::classic());
}

bool holds_words(const Column& column) {
  return column.one_hot || column.kind == ColumnKind::kCategory || column.kind == ColumnKind::kText;
}

// One value cannot settle what import tells from a whole column.

std::optional<double> only_date(const RequestJson& value) {
  std::optional<double> date;
  for (const std::optional<double> reading :
       importers::read_date(value.get_ref<const std::string&>())) {
    if (reading && date && reading != date)
      fail(Kind::kInvalid, "{} could have its day or its month first. Write it as 2024-12-31.",
           shown(value));
    if (reading) date = reading;
  }
  return date;
}

void refuse_doubtful_comma(const RequestJson& value) {
  const auto& text = value.get_ref<const std::string&>();
  const auto point = importers::read_amount(text, '.');
  const auto comma = importers::read_amount(text, ',');
  if (text.find(',') != std::string::npos && point && comma && point->value != comma->value)
    fail(Kind::kInvalid, "{} could have a decimal comma, or one between thousands. Send a number.",
         shown(value));
}

}  // namespace

ColumnReader::ColumnReader(const Encoding& encoding, FeatureType stored)
    : encoding_(&encoding), stored_(stored) {
  std::size_t nameless = 0;
  for (const Column& column : encoding.columns) {
    std::string name = column.name;
    if (name.empty()) name = ++nameless == 1 ? "array" : fmt::format("array{}", nameless);
    while (exact_.contains(name)) name += '_';
    exact_.emplace(name, names_.size());
    folded_.emplace(folded(name), names_.size());
    names_.push_back(std::move(name));
  }
}

std::size_t ColumnReader::column_named(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  if (const std::string key = folded(name); folded_.count(key) == 1)
    return folded_.find(key)->second;
  fail(Kind::kInvalid, "the model has no column {}. It has {}.", excerpt(name), name_list(names_));
}

std::vector<double> ColumnReader::read(const RequestJson* features) const {
  std::vector<double> row(encoding_->values(), NAN);
  const auto values_of = [&](const Column& column) {
    return std::span(row).subspan(column.first, column.width);
  };
  if (features && features->is_array()) {
    read_list(*features, row);
  } else if (features && features->is_object()) {
    std::vector<bool> given(names_.size());
    for (const auto& entry : features->items()) {
      const std::size_t place = column_named(entry.key());
      if (given[place]) fail(Kind::kInvalid, "the column {} is given twice.", excerpt(entry.key()));
      given[place] = true;
      const Column& column = encoding_->columns[place];
      within([&] { return "the column " + excerpt(entry.key()); },
             [&] { read_column(column, entry.value(), values_of(column)); });
    }
  } else if (features) {
    fail(Kind::kInvalid, "features is {}, and must be an object of columns.", shown(*features));
  }
  for (const Column& column : encoding_->columns) settle(column, values_of(column));
  return row;
}

void ColumnReader::read_list(const RequestJson& values, std::span<double> row) const {
  if (std::ranges::any_of(encoding_->columns,
                          [](const Column& each) { return !each.name.empty(); }))
    fail(Kind::kInvalid, "features is a list. Give an object, with the columns {}.",
         name_list(names_));
  if (values.size() != row.size())
    fail(Kind::kInvalid, "features is {}, and the model takes {}.", shown(values),
         counted(row.size(), "value"));
  for (const Column& column : encoding_->columns) {
    for (std::size_t i = column.first; i < column.first + column.width; ++i)
      row[i] = read_value(column.one_hot ? Column() : column, values[i]);
  }
}

void ColumnReader::read_column(const Column& column, const RequestJson& value,
                               std::span<double> out) const {
  if (value.is_null() || out.empty()) return;
  if (column.one_hot) {
    const double code = read_value(column, value);
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i] = code == category_code(column.categories[i]) ? 1 : 0;
  } else if (value.is_array() && value.size() == out.size()) {
    std::ranges::transform(value, out.begin(),
                           [&](const RequestJson& item) { return read_value(column, item); });
  } else if (out.size() == 1) {
    out[0] = read_value(column, value);
  } else {
    fail(Kind::kInvalid, "{} stands where a list of {} is wanted.", shown(value),
         counted(out.size(), "number"));
  }
}

double ColumnReader::read_value(const Column& column, const RequestJson& value) const {
  const bool is_plain = !holds_words(column) && column.kind != ColumnKind::kDate;
  if (is_plain && value.is_number() && encoding_->missing_words.empty()) return value.get<double>();
  const importers::Cell cell = cell_of(value);
  const importers::CellFormat format{
      .kind = column.kind, .has_words = holds_words(column), .missing = &encoding_->missing_words};
  if (format.is_blank(cell)) return NAN;
  if (format.has_words) return category_code(importers::category_of(cell, '.'));
  const bool is_date = value.is_string() && column.kind == ColumnKind::kDate;
  if (value.is_string() && !is_date) refuse_doubtful_comma(value);
  const std::optional<double> read = is_date ? only_date(value) : format.value_of(cell);
  if (read && std::isfinite(*read)) return *read;
  fail(Kind::kInvalid, "{} stands where {} is wanted.", shown(value),
       column.kind == ColumnKind::kDate ? "a date such as 2024-12-31" : "a number");
}

/// Gives the values what storing them would: import's --fill, and the precision of feat.bin.
void ColumnReader::settle(const Column& column, std::span<double> values) const {
  const bool is_block = column.kind == ColumnKind::kBlock;
  const bool is_filled = is_block || column.kind == ColumnKind::kNumber;
  for (double& value : values) {
    if (std::isnan(value) && column.one_hot) value = 0;
    if (std::isnan(value) && is_filled) value = encoding_->fill.value_or(NAN);
    if (!is_block || std::abs(value) > std::numeric_limits<float>::max()) continue;
    std::array single{static_cast<float>(value)};
    if (std::array<Half, 1> half{}; stored_ == FeatureType::kF16) {
      to_half(single, half);
      to_float(half, single);
    }
    value = single[0];
  }
}

}  // namespace millrace
