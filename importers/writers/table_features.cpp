#include "importers/writers/table_features.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "importers/sources/id_column.h"
#include "importers/tables/amounts.h"
#include "importers/tables/dates.h"

namespace millrace::importers {
namespace {

bool is_numeral_or_date(const std::string& name) {
  return (to_number(text_cell(name)) && !is_zero_padded(name)) || read_date(name) != DateReadings();
}

/// Calls `visit(start, end)` on each run of consecutive nodes.
void for_each_run(std::span<const NodeId> nodes, const auto& visit) {
  for (std::size_t start = 0, end = 1; start < nodes.size(); start = end++) {
    while (end < nodes.size() && nodes[end] == nodes[end - 1] + 1) ++end;
    visit(start, end);
  }
}

}  // namespace

std::size_t sampled_list_width(const Field& field, const ImportOptions& options) {
  const auto first = std::ranges::find_if_not(field.sample, is_missing);
  if (first == field.sample.end()) return 0;
  std::size_t width = 0;
  if (list_length(*first) > 0) {
    for (const std::string& text : field.sample) width = std::max(width, list_length(text));
    return width;
  }
  width = std::ranges::count(*first, ',') + 1;
  const auto is_list = [&](const std::string& text) {
    return is_missing(text) || list_length('[' + text + ']') == width;
  };
  const auto is_amount = [](const std::string& text) {
    return is_missing(text) || read_amount(text, '.');
  };
  return width > (options.node_text.decimal_mark == '.' ? 1U : 2U) &&
                 std::ranges::all_of(field.sample, is_list) &&
                 !std::ranges::all_of(field.sample, is_amount)
             ? width
             : 0;
}

/// Turns some consecutive rows into their parts of feat.bin and of columns.bin.
class TableFeatures::RowMaker {
 public:
  RowMaker(TableFeatures& owner, FeatureFiles& files, const Rows& rows, std::size_t first,
           std::size_t count)
      : owner_(&owner),
        files_(&files),
        rows_(&rows),
        first_(first),
        count_(count),
        blocks_(count * files.block_width()),
        others_(count * files.column_count()) {}

  void write(std::span<const NodeId> nodes) {
    std::size_t in_blocks = 0;
    std::size_t in_others = 0;
    for (std::size_t i = 0; i < owner_->features_.size(); ++i) {
      Feature& feature = owner_->features_[i];
      const Column& cells = rows_->columns[i];
      if (feature.entry.kind != ColumnKind::kBlock) {
        make_column(feature, cells, in_others++);
        continue;
      }
      if (feature.is_scalar && !owner_->surveyed_) {
        survey(feature, cells, in_blocks);
      } else {
        make_block(feature, cells, in_blocks);
      }
      in_blocks += feature.entry.width;
    }
    if (owner_->is_in_vain_) return;
    files_->mend(blocks_, [&](std::size_t index) { return place(index); });
    for_each_run(nodes, [&](std::size_t start, std::size_t end) {
      files_->write(nodes[start] * in_blocks,
                    std::span(blocks_).subspan(start * in_blocks, (end - start) * in_blocks));
      files_->write(nodes[start] * in_others,
                    std::span(others_).subspan(start * in_others, (end - start) * in_others));
    });
  }

 private:
  std::string place(std::size_t index) const {
    std::uint64_t offset = index % files_->block_width();
    auto feature = owner_->features_.begin();
    for (; feature->entry.kind != ColumnKind::kBlock || offset >= feature->entry.width; ++feature) {
      if (feature->entry.kind == ColumnKind::kBlock) offset -= feature->entry.width;
    }
    return fmt::format("{}, {}", rows_->place(first_ + index / files_->block_width()),
                       owner_->table_->title(feature->column));
  }

  void survey(Feature& feature, const Column& cells, std::size_t offset) {
    ColumnSurvey seen;
    const std::size_t width = files_->block_width();
    for (std::size_t row = 0; row < count_; ++row) {
      const double value = seen.add(cells.at(first_ + row), feature.format, *rows_, first_ + row);
      blocks_[row * width + offset] = std::isinf(value) ? 0 : static_cast<float>(value);
    }
    if (!seen.has_only_numbers() || (seen.blanks() > 0 && !owner_->options_->fill) ||
        seen.range().is_too_large_for(files_->type()))
      owner_->is_in_vain_ = true;
    const std::scoped_lock lock(feature.mutex);
    feature.survey.add(seen);
  }

  void make_block(Feature& feature, const Column& cells, std::size_t offset) {
    const std::size_t width = feature.entry.width;
    std::uint64_t missing = 0;
    for (std::size_t i = 0, row = first_; i < count_; ++i, ++row) {
      const auto out = std::span(blocks_).subspan(i * files_->block_width() + offset, width);
      if (feature.entry.one_hot) {
        make_one_hot(feature, cells.at(row), row, out);
      } else if (feature.is_list) {
        make_list(feature, cells.at(row), row, out);
      } else {
        for (std::size_t k = 0; k < width; ++k)
          out[k] = static_cast<float>(value(feature, cells.at(row * width + k), row));
      }
      missing += std::ranges::count_if(out, [](float each) { return std::isnan(each); });
    }
    const std::scoped_lock lock(feature.mutex);
    if (!owner_->options_->fill) feature.entry.missing += missing;
  }

  void make_one_hot(const Feature& feature, const Cell& cell, std::size_t row,
                    std::span<float> out) const {
    if (is_empty(cell)) return;
    const std::vector<std::string>& categories = feature.entry.categories;
    const auto [found, end] =
        std::ranges::equal_range(categories, category_of(cell, rows_->decimal_mark));
    if (found != end) {
      out[found - categories.begin()] = 1;
    } else if (owner_->options_->categories_from.empty()) {
      rows_->refuse(row, "the file changed while it was being read.");
    }
  }

  void make_list(const Feature& feature, const Cell& cell, std::size_t row,
                 std::span<float> out) const {
    if (feature.format.is_blank(cell)) {
      std::ranges::fill(out, NAN);
      return;
    }
    const std::string text = to_text(cell);
    const std::vector<std::string_view> items = list_items(text);
    if (items.size() != out.size()) {
      rows_->refuse(row, "{} holds {}, where a list of {} is wanted. Give every row as many.",
                    owner_->table_->title(feature.column), excerpt(text), commas(out.size()));
    }
    std::ranges::transform(items, out.begin(), [&](std::string_view item) {
      return static_cast<float>(value(feature, item, row));
    });
  }

  double value(const Feature& feature, const Cell& cell, std::size_t row) const {
    if (feature.format.is_blank(cell)) return NAN;
    if (const auto number = feature.format.value_of(cell)) return *number;
    const Table& table = *owner_->table_;
    rows_->refuse(row, "{} holds {}, where a number is wanted. Mend it, or pass --drop-columns {}.",
                  table.title(feature.column), excerpt(to_text(cell)),
                  table.flag_value(feature.column));
  }

  void make_column(Feature& feature, const Column& cells, std::size_t offset) {
    const bool fills = feature.entry.kind == ColumnKind::kNumber;
    std::uint64_t missing = 0;
    std::unique_lock lock(feature.mutex, std::defer_lock);
    if (feature.counts) lock.lock();
    for (std::size_t i = 0, row = first_; i < count_; ++i, ++row) {
      const Cell cell = cells.at(row);
      double& out = others_[i * files_->column_count() + offset];
      if (feature.counts && !feature.format.is_blank(cell)) {
        const std::string name = category_of(cell, feature.format.decimal_mark);
        if (!is_utf8(name)) {
          rows_->refuse(row,
                        "{} holds {}, which is not UTF-8. Save the file as UTF-8 (in Excel: \"CSV "
                        "UTF-8\"), or pass --drop-columns.",
                        owner_->table_->title(feature.column), excerpt(name));
        }
        out = category_code(name);
        feature.counts->add(out, name);
      } else {
        out = value(feature, cell, row);
      }
      if (fills) files_->mend(out);
      missing += static_cast<int>(std::isnan(out));
    }
    if (!lock) lock.lock();
    feature.entry.missing += missing;
  }

  TableFeatures* owner_;
  FeatureFiles* files_;
  const Rows* rows_;
  std::size_t first_;
  std::size_t count_;
  std::vector<float> blocks_;
  std::vector<double> others_;
};

TableFeatures::TableFeatures(const FeatureTable& source, const ImportOptions& options,
                             Categories& categories, const Work& work, Report& report)
    : source_(&source), table_(source.nodes.table.get()), options_(&options) {
  for (const auto& [column, one_hot, is_category, name] : source.columns) {
    const Field& field = table_->fields[column];
    Feature& feature = features_.emplace_back();
    feature.column = column;
    feature.entry = {.name = name.empty() ? field.name : name, .one_hot = one_hot};
    feature.is_category = is_category;
    feature.format.missing = &options.missing;
    if (one_hot) {
      feature.entry.categories = categories.of(*table_, column, work, report);
      feature.entry.width = feature.entry.categories.size();
    } else if (field.list_width > 0) {
      feature.entry.width = field.list_width;
    } else if (const std::size_t width = is_category ? 0 : sampled_list_width(field, options);
               width > 0) {
      feature.is_list = true;
      feature.entry.width = width;
    } else {
      feature.is_scalar = true;
      if (options.keeps_columns_raw) is_in_vain_ = true;
      feature.format.decimal_mark = is_category ? table_->decimal_mark.value_or('.')
                                                : decimal_mark_of(*table_, column, options);
    }
  }
}

std::vector<millrace::Column> TableFeatures::columns() const {
  std::vector<millrace::Column> entries;
  entries.reserve(features_.size());
  for (const Feature& feature : features_) entries.push_back(feature.entry);
  return entries;
}

std::uint64_t TableFeatures::write(const Numbering& numbering, FeatureFiles& files, Bits& has_row) {
  std::vector<std::size_t> wanted;
  wanted.reserve(features_.size());
  for (Feature& feature : features_) {
    wanted.push_back(feature.column);
    feature.entry.missing = 0;
  }
  const std::uint64_t all = numbering.ids().size();
  const std::size_t step = ceil_div(
      kValuesPerPiece, std::max<std::uint64_t>(files.block_width() + files.column_count(), 1));
  Bits present(all);
  absent_ =
      all - numbering.for_each_node(
                source_->nodes, wanted, Order::kAny,
                [&](const Rows& rows, std::span<const NodeId> nodes) {
                  for (const NodeId node : nodes) {
                    present.add(node);
                    has_row.add(node);
                  }
                  for (std::size_t first = 0; first < rows.count; first += step) {
                    const std::size_t count = std::min(step, rows.count - first);
                    RowMaker(*this, files, rows, first, count).write(nodes.subspan(first, count));
                  }
                });
  if (absent_ > 0 && !is_in_vain_) fill_absent(present, all, files);
  return absent_;
}

/// With --fill, their numbers stay zeros.
void TableFeatures::fill_absent(const Bits& present, std::uint64_t nodes,
                                FeatureFiles& files) const {
  const std::uint64_t width = options_->fill ? 0 : files.block_width();
  const std::uint64_t count = files.column_count();
  if (width + count == 0) return;
  const std::uint64_t step = ceil_div(kValuesPerPiece, width + count);
  const std::vector<float> blocks(step * width, NAN);
  std::vector<double> others;
  while (others.size() < step * count) {
    for (const Feature& feature : features_) {
      const ColumnKind kind = feature.entry.kind;
      const bool is_number = kind == ColumnKind::kNumber || kind == ColumnKind::kBoolean;
      if (kind != ColumnKind::kBlock) others.push_back(is_number && options_->fill ? 0 : NAN);
    }
  }
  for (std::uint64_t start = 0, end = 1; start < nodes; start = end++) {
    if (present.has(start)) continue;
    while (end < nodes && end - start < step && !present.has(end)) ++end;
    files.write(start * width, std::span(blocks).first((end - start) * width));
    files.write(start * count, std::span(others).first((end - start) * count));
  }
}

bool TableFeatures::settle(FeatureType type, Report& report) {
  surveyed_ = true;
  bool stands = !is_in_vain_.exchange(false);
  bool are_blocks = true;
  std::size_t categories = 0;
  for (Feature& feature : features_) {
    if (!feature.is_scalar) continue;
    const ColumnSurvey& survey = feature.survey;
    if (survey.list_width() > 0 && !feature.is_category) {
      feature.is_scalar = stands = false;
      feature.is_list = true;
      feature.format.decimal_mark = '.';
      feature.entry.width = survey.list_width();
      continue;
    }
    survey.decide(*table_, feature.column, feature.is_category, *options_, feature.format, report);
    ColumnKind& kind = feature.format.kind;
    if (kind == ColumnKind::kBoolean && options_->fill && survey.blanks() > 0)
      kind = ColumnKind::kNumber;
    categories += static_cast<int>(kind == ColumnKind::kCategory);
    are_blocks = are_blocks && !options_->keeps_columns_raw && kind != ColumnKind::kCategory &&
                 kind != ColumnKind::kDate && survey.range().fits(type) &&
                 (options_->fill || survey.blanks() + absent_ == 0);
  }
  if (are_blocks) return stands;
  for (Feature& feature : features_) {
    if (feature.is_scalar) feature.entry.kind = feature.format.kind;
    if (feature.entry.kind == ColumnKind::kCategory)
      feature.counts.emplace(std::clamp<std::size_t>((1 << 18) / categories, 1 << 10, 1 << 15));
  }
  return false;
}

void TableFeatures::name_categories(const Work& work) {
  std::vector<Feature*> recounted;
  std::vector<std::size_t> wanted;
  for (Feature& feature : features_) {
    if (!feature.counts || !feature.counts->start_recount()) continue;
    recounted.push_back(&feature);
    wanted.push_back(feature.column);
  }
  const auto recount = [&](const Rows& rows) {
    for (std::size_t i = 0; i < recounted.size(); ++i) {
      Feature& feature = *recounted[i];
      const std::scoped_lock lock(feature.mutex);
      for (std::size_t row = 0; feature.counts && row < rows.count; ++row) {
        const Cell cell = rows.columns[i].at(row);
        if (feature.format.is_blank(cell)) continue;
        const std::string name = category_of(cell, feature.format.decimal_mark);
        feature.counts->add(category_code(name), name);
      }
    }
  };
  if (!wanted.empty()) {
    work.progress->begin("counting the categories");
    table_->scan(wanted, Order::kAny, work, recount);
  }
  for (Feature& feature : features_) {
    if (!feature.counts) continue;
    if (!feature.is_category && feature.counts->is_free_text()) {
      feature.entry.kind = ColumnKind::kText;
    } else {
      feature.entry.categories = feature.counts->commonest();
    }
    if (options_->keeps_columns_raw && !feature.is_category && feature.survey.is_mixed() &&
        !ends_in_id(feature.entry.name)) {
      std::ranges::copy_if(feature.entry.categories, std::back_inserter(feature.entry.numerals),
                           is_numeral_or_date);
    }
    feature.counts.reset();
  }
}

std::string TableFeatures::describe() const {
  std::string text = table_->name + ": ";
  text += features_.size() == 1
              ? table_->title(features_[0].column)
              : fmt::format("{} from {} to {}", counted(features_.size(), "column"),
                            table_->title(features_.front().column),
                            table_->title(features_.back().column));
  for (const Feature& feature : features_) {
    if (feature.entry.one_hot)
      text += fmt::format("; {} one-hot, with {}", table_->title(feature.column),
                          counted(feature.entry.width, "value"));
  }
  if (absent_ > 0) {
    text += fmt::format("; no row for {}, {}", counted(absent_, "node"),
                        options_->fill ? "given zeros" : "taken as missing values");
  }
  return text;
}

}  // namespace millrace::importers
