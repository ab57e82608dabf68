#include "importers/writers/features.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "importers/writers/categories.h"
#include "importers/writers/feature_file.h"

namespace millrace::importers {
namespace {

/// "[1.5, 2]" as pandas saves a list, or "[1.5 2. ]" as it saves an array.
std::optional<std::vector<std::string_view>> list_items(std::string_view text) {
  constexpr std::string_view kBetween = ", \t\r\n";
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  text = text.substr(1, text.size() - 2);
  std::vector<std::string_view> items;
  for (std::size_t start = 0;
       (start = text.find_first_not_of(kBetween)) != std::string_view::npos;) {
    text.remove_prefix(start);
    text.remove_prefix(items.emplace_back(text.substr(0, text.find_first_of(kBetween))).size());
  }
  return items;
}

FeatureColumn plan_column(const Table& table, FeatureTable::Source source, Categories& categories,
                          const Work& work, Report& report) {
  const Field& field = table.fields[source.column];
  FeatureColumn plan{.column = source.column, .name = field.name, .one_hot = source.one_hot};
  if (source.one_hot) {
    plan.categories = categories.of(table, source.column, work, report);
    plan.width = plan.categories.size();
  } else if (field.list_width > 0) {
    plan.width = field.list_width;
  } else if (const auto first = std::ranges::find_if_not(field.sample, is_missing);
             first != field.sample.end() && list_items(*first)) {
    plan.is_list = true;
    for (const std::string& text : field.sample) {
      if (const auto items = list_items(text)) plan.width = std::max(plan.width, items->size());
    }
  }
  return plan;
}

/// Turns a table's cells into features.
class RowMaker {
 public:
  RowMaker(const Table& table, const FeaturePlan& plan, const Rows& rows)
      : table_(&table), plan_(&plan), rows_(&rows) {}

  /// `out` is zeros, for the rows from `first` on. A missing value becomes NaN.
  void fill(std::size_t first, std::span<float> out) const {
    std::size_t offset = 0;
    for (std::size_t i = 0; i < plan_->columns.size(); ++i) {
      const std::uint64_t width = plan_->columns[i].width;
      for (std::size_t row = 0; row * plan_->width < out.size(); ++row) {
        fill_cell(i, first + row, out.subspan(row * plan_->width + offset, width));
      }
      offset += width;
    }
  }

  std::string place(std::size_t row, std::uint64_t feature) const {
    auto column = plan_->columns.begin();
    for (; feature >= column->width; ++column) feature -= column->width;
    return fmt::format("{}, {}", rows_->place(row), table_->title(column->column));
  }

 private:
  void fill_cell(std::size_t i, std::size_t row, std::span<float> out) const {
    const FeatureColumn& plan = plan_->columns[i];
    const Column& column = rows_->columns[i];
    if (!plan.one_hot && !plan.is_list) {
      for (std::size_t k = 0; k < out.size(); ++k)
        out[k] = number(column.at(row * out.size() + k), rows_->decimal_mark, plan, row);
      return;
    }
    const Cell cell = column.at(row);
    if (plan.one_hot) {
      if (is_empty(cell)) return;
      const auto [found, end] =
          std::ranges::equal_range(plan.categories, category_of(cell, rows_->decimal_mark));
      if (found != end) {
        out[found - plan.categories.begin()] = 1;
      } else if (!plan_->takes_categories) {
        rows_->refuse(row, "the file changed while it was being read.");
      }
    } else if (is_missing(cell)) {
      std::ranges::fill(out, NAN);
    } else {
      const std::string text = to_text(cell);
      const auto items = list_items(text);
      if (!items || items->size() != out.size()) {
        rows_->refuse(row, "{} holds {}, where a list of {} is wanted. Give every row as many.",
                      table_->title(plan.column), excerpt(text), commas(out.size()));
      }
      std::ranges::transform(*items, out.begin(),
                             [&](std::string_view item) { return number(item, '.', plan, row); });
    }
  }

  float number(const Cell& cell, char decimal_mark, const FeatureColumn& plan,
               std::size_t row) const {
    if (const auto value = to_number(cell, decimal_mark)) return static_cast<float>(*value);
    if (is_missing(cell)) return NAN;
    const std::string text = to_text(cell);
    if (looks_numeric(text)) {
      rows_->refuse(row,
                    "{} holds {}, and numbers are being read with a decimal {}.\nPass "
                    "--decimal-mark point or comma, and write no marks between thousands.",
                    table_->title(plan.column), excerpt(text),
                    decimal_mark == '.' ? "point" : "comma");
    }
    rows_->refuse(row,
                  "{0} holds {1}, and features are numbers.\nMend that cell, or pass --one-hot {2} "
                  "or --drop-columns {2}.",
                  table_->title(plan.column), excerpt(text), table_->flag_value(plan.column));
  }

  const Table* table_;
  const FeaturePlan* plan_;
  const Rows* rows_;
};

/// Returns the number of rows.
std::uint64_t copy_table(const FeatureTable& source, const FeaturePlan& plan,
                         const Numbering& numbering, FeatureFile& file) {
  std::vector<std::size_t> columns;
  columns.reserve(plan.columns.size());
  for (const FeatureColumn& column : plan.columns) columns.push_back(column.column);
  const std::uint64_t width = plan.width;
  return numbering.for_each_node(
      source.nodes, columns, Order::kAny, [&](const Rows& rows, std::span<const NodeId> nodes) {
        const RowMaker maker(*source.nodes.table, plan, rows);
        const std::size_t step = ceil_div(kValuesPerPiece, width);
        std::vector<float> values;
        for (std::size_t first = 0; first < rows.count; first += step) {
          const std::size_t count = std::min(step, rows.count - first);
          values.assign(count * width, 0);
          maker.fill(first, values);
          file.mend(values, [&](std::size_t index) {
            return maker.place(first + index / width, index % width);
          });
          for (std::size_t start = 0, end = 1; start < count; start = end++) {
            while (end < count && nodes[first + end] == nodes[first + end - 1] + 1) ++end;
            file.write(nodes[first + start] * width,
                       std::span(values).subspan(start * width, (end - start) * width));
          }
        }
      });
}

void copy_sparse(const SparseFeatures& source, FeatureFile& file, const Work& work) {
  const std::uint64_t width = source.width;
  const std::uint64_t step = ceil_div(kValuesPerPiece, width);
  std::uint64_t first = 0;
  std::vector<float> values(std::min(step, source.rows) * width);
  const auto flush = [&] {
    file.mend(values, [&](std::size_t index) {
      return fmt::format("the sparse features, row {}, column {} (counting from 0)",
                         commas(first + index / width), commas(index % width));
    });
    file.write(first * width, values);
  };
  source.entries->scan(
      std::array<std::size_t, 3>{0, 1, 2}, Order::kRows, work, [&](const Rows& rows) {
        for (std::size_t i = 0; i < rows.count; ++i) {
          const std::uint64_t row = rows.columns[0].integers[i];
          const Integer column = to_integer(rows.columns[1].at(i)).value_or(-1);
          if (column < 0 || column >= Integer{width}) {
            rows.refuse(i, "the matrix has {}, and so no column {}. It is damaged.",
                        counted(width, "column"), excerpt(to_text(rows.columns[1].at(i))));
          }
          if (row >= first + step) {
            flush();
            first = row;
            values.assign(std::min(step, source.rows - first) * width, 0);
          }
          // SciPy sums an entry that is there twice.
          values[(row - first) * width + static_cast<std::size_t>(column)] +=
              static_cast<float>(to_number(rows.columns[2].at(i)).value_or(NAN));
        }
      });
  flush();
}

std::string describe_columns(const Table& table, const FeaturePlan& plan) {
  std::string text = plan.columns.size() == 1
                         ? table.title(plan.columns[0].column)
                         : fmt::format("{} from {} to {}", counted(plan.columns.size(), "column"),
                                       table.title(plan.columns.front().column),
                                       table.title(plan.columns.back().column));
  for (const FeatureColumn& column : plan.columns) {
    if (column.one_hot)
      text += fmt::format("; {} one-hot, with {}", table.title(column.column),
                          counted(column.width, "value"));
  }
  return text;
}

}  // namespace

FeaturePlan plan_features(const FeatureSource& source, const ImportOptions& options,
                          const Work& work, Report& report) {
  Categories categories(options.categories_from);
  FeaturePlan plan;
  plan.takes_categories = !options.categories_from.empty();
  if (const auto* array = std::get_if<Array>(&source)) {
    if (array->dtype.is_text() || array->shape.empty() || array->shape.size() > 2) {
      fail(Kind::kInvalid,
           "{} is {}, and features are a matrix of numbers with a row for each node.", array->name,
           array->describe());
    }
    plan.width = array->shape.size() == 2 ? array->shape[1] : 1;
    if (array->dtype.kind == 'f' && array->dtype.bytes == sizeof(Half))
      plan.type = FeatureType::kF16;
  } else if (const auto* sparse = std::get_if<SparseFeatures>(&source)) {
    plan.width = sparse->width;
  } else if (const auto* table = std::get_if<FeatureTable>(&source)) {
    for (const FeatureTable::Source column : table->columns) {
      plan.width +=
          plan.columns
              .emplace_back(plan_column(*table->nodes.table, column, categories, work, report))
              .width;
    }
  }
  categories.check_all_taken();
  if (plan.width > kMaxFeatureDim) {
    fail(Kind::kInvalid, "a node would have {}, and the limit is {}. Is the matrix transposed?",
         counted(plan.width, "feature"), commas(kMaxFeatureDim));
  }
  if (plan.width > 0) plan.type = options.feature_type.value_or(plan.type);
  return plan;
}

void write_features(const FeatureSource& source, const FeaturePlan& plan,
                    const Numbering& numbering, std::optional<float> fill, const Path& folder,
                    const Work& work, Report& report) {
  const std::uint64_t nodes = numbering.ids().size();
  Counts& counts = report.counts;
  if (plan.width == 0) {
    counts.nodes_without_features = nodes;
    report.note("features", "none (--features gives them)");
    return;
  }
  work.progress->begin("copying the features");
  FeatureFile file(folder, nodes, plan.width, plan.type, fill);
  if (const auto* array = std::get_if<Array>(&source)) {
    copy_matrix(*array, file, folder / "unpacked", work);
    report.note("features", "{}: {}", array->name, array->describe());
  } else if (const auto* sparse = std::get_if<SparseFeatures>(&source)) {
    copy_sparse(*sparse, file, work);
    report.note("features", "a sparse matrix of {}, made dense",
                counted(sparse->entries->estimated_rows, "entry", "entries"));
  } else {
    const auto& table = std::get<FeatureTable>(source);
    counts.nodes_without_features = nodes - copy_table(table, plan, numbering, file);
    report.note("features", "{}: {}", table.nodes.table->name,
                describe_columns(*table.nodes.table, plan));
  }
  work.progress->begin("saving the features");
  file.sync();
  counts.cells_filled = file.filled();
  if (fill)
    report.note("features", "{} filled with {}", counted(counts.cells_filled, "empty cell"), *fill);
  report.note("features", "{}",
              counts.nodes_without_features == 0
                  ? "every node has them"
                  : counted(counts.nodes_without_features, "node") + " without a row, given zeros");
}

}  // namespace millrace::importers
