#include "engine/features/raw_rows.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "engine/features/load.h"

namespace millrace {
namespace {

bool is_block(const Column& column) {
  return column.kind == ColumnKind::kBlock;
}

bool is_coded(const Column& column) {
  return column.kind == ColumnKind::kCategory || column.kind == ColumnKind::kText;
}

bool is_numeric(const Column& column) {
  return !column.one_hot && !is_coded(column) && column.kind != ColumnKind::kDate;
}

bool has_names(std::span<const Column> columns) {
  return std::ranges::any_of(columns, [](const Column& column) { return !column.name.empty(); });
}

std::string contents_of(const Column& column) {
  if (column.kind == ColumnKind::kDate) return "dates";
  if (column.kind == ColumnKind::kBoolean) return "true and false";
  if (!is_numeric(column)) return "words";
  return column.width == 1 ? "numbers" : "lists of " + counted(column.width, "number");
}

/// Whether the values of `from` can stand as they are in `to`, from `offset` on.
bool is_same_kind(const Column& from, const Column& to, std::uint64_t offset) {
  if (from.kind == ColumnKind::kDate) return to.kind == ColumnKind::kDate;
  const bool fits = from.width == to.width || from.name.empty() || to.name.empty();
  return is_numeric(from) && is_numeric(to) && fits && from.width <= to.width - offset;
}

/// The columns by their names, as they are or in lower case. The nameless go by their order.
std::vector<std::string> keys_of(std::span<const Column> columns, bool lower) {
  std::vector<std::string> keys;
  std::size_t nameless = 0;
  for (const Column& column : columns) {
    const std::string name = column.name.empty() ? fmt::format("\n{}", nameless++) : column.name;
    keys.push_back(lower ? boost::to_lower_copy(name, std::locale::classic()) : name);
  }
  return keys;
}

/// A category whose values all look like numbers in some file is stored as numbers there.
double code_of(const Column& column, std::span<const double> values) {
  if (column.one_hot) {
    const auto one = std::ranges::find(values, 1);
    return one == values.end() ? NAN : category_code(column.categories[one - values.begin()]);
  }
  const double value = values[0];
  if (is_coded(column) || std::isnan(value)) return value;
  if (column.kind == ColumnKind::kBoolean) return category_code(value == 0 ? "false" : "true");
  if (value == std::floor(value)) return category_code(fmt::format("{:.0f}", value));
  return category_code(is_block(column) ? fmt::to_string(static_cast<float>(value))
                                        : fmt::to_string(value));
}

}  // namespace

std::vector<Column> columns_of(const Dataset& dataset) {
  if (!dataset.has_features()) return {};
  return laid_out(dataset.manifest.columns, dataset.shape.feature_dim);
}

RawRows::RawRows(const Encoding& encoding, const Dataset& dataset, std::string owner)
    : encoding_(&encoding), dataset_(&dataset), owner_(std::move(owner)) {
  std::vector<bool> used(encoding.values());
  for (const Encoder& encoder : encoding.encoders) {
    if (!encoder.reads_graph())
      std::fill_n(used.begin() + static_cast<std::ptrdiff_t>(encoder.first), encoder.width, true);
  }
  if (std::ranges::count(used, true) == 0) return;
  if (!dataset.has_features())
    fail(Kind::kInvalid, "{} has no feat.bin, and {} needs features. Import it with them.",
         dataset.title(), owner_);
  const std::vector<Column> stored =
      dataset.manifest.columns.empty() ? columns_of(dataset) : dataset.manifest.columns;
  if (has_names(stored) && has_names(encoding.columns)) {
    link_by_name(stored, used);
  } else {
    link_by_place(stored);
  }
  check_fill();
  find_stand_ins();
}

void RawRows::find_stand_ins() {
  for (const std::string& word : encoding_->missing_words) {
    if (std::ranges::count(dataset_->manifest.missing_words, word) > 0) continue;
    stand_ins_.push_back(category_code(word));
    double number = 0;
    const char* const end = word.data() + word.size();
    if (word.empty() || std::from_chars(word.data(), end, number).ptr != end) continue;
    stand_ins_.push_back(number);
    if (std::abs(number) <= std::numeric_limits<float>::max())
      stand_ins_.push_back(static_cast<float>(number));
  }
}

void RawRows::link_by_name(std::span<const Column> stored, const std::vector<bool>& used) {
  std::map<std::string, std::vector<const Column*>> exact;
  std::map<std::string, std::vector<const Column*>> folded;
  for (std::size_t i = 0; const std::string& key : keys_of(stored, false))
    exact[key].push_back(&stored[i++]);
  for (std::size_t i = 0; const std::string& key : keys_of(stored, true))
    folded[key].push_back(&stored[i++]);
  const std::vector<std::string> keys = keys_of(encoding_->columns, false);
  const std::vector<std::string> lower_keys = keys_of(encoding_->columns, true);
  std::map<std::string, std::size_t> repeats;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Column& wanted = encoding_->columns[i];
    const std::size_t repeat = repeats[keys[i]]++;
    if (wanted.width == 0 || !used[wanted.first]) continue;
    const std::vector<const Column*>& same = exact[keys[i]];
    const std::vector<const Column*>& alike = folded[lower_keys[i]];
    if (repeat < same.size()) {
      link(*same[repeat], wanted);
    } else if (alike.size() == 1 && std::ranges::count(lower_keys, lower_keys[i]) == 1) {
      link(*alike[0], wanted);
    } else {
      fail(Kind::kInvalid,
           "{} was trained on other features than {} has: that lacks {}. Import it with the same "
           "columns, in any order.",
           owner_, dataset_->title(),
           wanted.name.empty() ? "an array of " + counted(wanted.width, "column")
                               : "the column " + excerpt(wanted.name));
    }
  }
}

void RawRows::link_by_place(std::span<const Column> stored) {
  if (const std::uint64_t values = Encoding{columns_of(*dataset_)}.values();
      values != encoding_->values()) {
    fail(Kind::kInvalid, "{} takes {}, and {} has {}. Import it with the same columns.", owner_,
         counted(encoding_->values(), "feature"), dataset_->title(), commas(values));
  }
  auto to = encoding_->columns.begin();
  std::uint64_t place = 0;
  for (const Column& whole : stored) {
    for (std::uint64_t done = 0; done < whole.width;) {
      while (place == to->first + to->width) ++to;
      Column part = whole;
      part.first += done;
      part.width = std::min(whole.width - done, to->first + to->width - place);
      const bool by_category =
          whole.one_hot && to->one_hot && whole.width == to->width && place == to->first;
      if (is_block(whole) && is_block(*to) && !by_category) {
        links_.push_back({part, &*to, Conversion::kNone, place - to->first});
      } else {
        link(part, *to, place - to->first);
      }
      done += part.width;
      place += part.width;
    }
  }
}

void RawRows::link(const Column& from, const Column& to, std::uint64_t offset) {
  Link& link = links_.emplace_back(from, &to, Conversion::kNone, offset);
  const bool has_code = from.one_hot || (from.width == 1 && from.kind != ColumnKind::kDate);
  if (to.one_hot && from.one_hot) {
    if (from.categories == to.categories) return;
    link.conversion = Conversion::kReorder;
    std::map<std::string, std::uint64_t> places;
    for (std::uint64_t i = 0; i < to.width; ++i) places[to.categories[i]] = i;
    for (std::uint64_t i = 0; i < from.width; ++i) {
      if (places.contains(from.categories[i]))
        link.places[static_cast<double>(i)] = places[from.categories[i]];
    }
  } else if (to.one_hot && has_code) {
    link.conversion = Conversion::kToOneHot;
    for (std::uint64_t i = 0; i < to.width; ++i)
      link.places.emplace(category_code(to.categories[i]), i);
  } else if (is_coded(to) && has_code) {
    link.conversion = Conversion::kToCode;
  } else if (!is_same_kind(from, to, offset)) {
    // A column without any value is stored as numbers.
    if (from.kind != ColumnKind::kNumber || from.missing == 0) refuse_kind(from, to);
    link.conversion = Conversion::kAbsent;
  }
}

void RawRows::refuse_kind(const Column& from, const Column& to) const {
  fail(
      Kind::kInvalid,
      "{} was trained on {} in {}, and {} has {} there. Write that column as it was for training, "
      "and import it again.",
      owner_, contents_of(to),
      to.name.empty() ? describe_value(encoding_->columns, to.first) : "column " + excerpt(to.name),
      dataset_->title(), contents_of(from));
}

/// Once import has put a number in the empty cells, they cannot be told from the others.
void RawRows::check_fill() const {
  const Manifest& manifest = dataset_->manifest;
  const std::optional<double> fill = encoding_->fill;
  const std::string& folder = dataset_->title();
  const bool empty_cells = std::ranges::any_of(
      links_, [](const Link& link) { return link.from.missing > 0 && is_numeric(*link.to); });
  if (fill && std::isnan(*fill)) {
    if (!empty_cells) return;
    fail(Kind::kInvalid,
         "{} has empty cells, and {} knows no missing values. Import it with the --fill that the "
         "model's dataset had, or train a new model.",
         folder, owner_);
  }
  const bool filled_otherwise = manifest.cells_filled > 0 && manifest.fill != fill;
  if (fill && (empty_cells || filled_otherwise))
    fail(Kind::kInvalid,
         "{0} was trained on a dataset that was imported with --fill {1}, and {2} was not. Import "
         "it with --fill {1}.",
         owner_, *fill, folder);
  if (filled_otherwise && std::ranges::any_of(encoding_->encoders, &Encoder::flags_missing))
    fail(Kind::kInvalid,
         "{} was trained with its empty cells as missing values, and {} was imported with --fill. "
         "Import it without.",
         owner_, folder);
}

bool RawRows::are_stored_so() const {
  return dataset_->features() != nullptr && !dataset_->manifest.raw && stand_ins_.empty() &&
         dataset_->shape.feature_dim == encoding_->values() &&
         std::ranges::all_of(links_, [](const Link& link) {
           return link.conversion == Conversion::kNone &&
                  link.from.first == link.to->first + link.offset;
         });
}

void RawRows::convert(const Link& link, std::span<const double> in, std::span<double> out) const {
  const auto set = [&](double key, double value) {
    if (const auto found = link.places.find(key); found != link.places.end())
      out[found->second] = value;
  };
  switch (link.conversion) {
    case Conversion::kNone:
      std::ranges::copy(in, out.begin());
      // With --fill, import gave zeros to the nodes that a table lacked.
      if (encoding_->fill && is_numeric(*link.to))
        std::ranges::replace_if(out.first(in.size()), [](double x) { return std::isnan(x); }, 0);
      break;
    case Conversion::kAbsent:
      if (!std::isnan(in[0])) refuse_kind(link.from, *link.to);
      break;
    case Conversion::kToCode:
      out[0] = code_of(link.from, in);
      break;
    case Conversion::kToOneHot:
      std::ranges::fill(out, 0);
      if (!std::isnan(in[0])) set(code_of(link.from, in), 1);
      break;
    case Conversion::kReorder:
      std::ranges::fill(out, 0);
      for (std::size_t i = 0; i < in.size(); ++i) set(static_cast<double>(i), in[i]);
      break;
  }
}

void RawRows::read(std::uint64_t first, std::span<double> out) const {
  std::ranges::fill(out, NAN);
  if (links_.empty()) return;
  const std::uint64_t width = encoding_->values();
  const std::uint64_t rows = out.size() / width;
  const std::uint64_t block_width = dataset_->features() ? dataset_->shape.feature_dim : 0;
  const std::uint64_t column_count = dataset_->shape.columns;
  std::vector<float> narrow(rows * block_width);
  std::vector<double> columns(rows * column_count);
  if (dataset_->features())
    read_features(*dataset_->features(), block_width, dataset_->shape.feature_type, first, narrow);
  if (dataset_->columns()) dataset_->columns()->read(first * column_count, std::span(columns));
  const std::vector<double> blocks(narrow.begin(), narrow.end());
  for (std::uint64_t row = 0; row < rows; ++row) {
    for (const Link& link : links_) {
      const double* const in =
          is_block(link.from) ? &blocks[row * block_width] : &columns[row * column_count];
      const std::span to = out.subspan(row * width + link.to->first, link.to->width);
      convert(link, {in + link.from.first, link.from.width}, to.subspan(link.offset));
      if (to.size() == 1 && std::ranges::count(stand_ins_, to[0]) > 0)
        to[0] = is_numeric(*link.to) ? encoding_->fill.value_or(NAN) : NAN;
    }
  }
}

}  // namespace millrace
