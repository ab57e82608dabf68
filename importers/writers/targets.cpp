#include "importers/writers/targets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "importers/io/holes.h"
#include "importers/sources/columns.h"
#include "importers/writers/column_survey.h"
#include "importers/writers/tags.h"
#include "importers/writers/target_file.h"
#include "importers/writers/value_range.h"

namespace millrace::importers {
namespace {

/// Reads a regression's column, whose cells may be amounts such as "$1,200".
struct Amounts {
  CellFormat format;
  ColumnSurvey survey;
};

double target_in(const Cell& cell, const Rows& rows, std::size_t row, const std::string& title,
                 const ImportOptions& options, Amounts* amounts = nullptr) {
  if (means_none(cell, options, rows.decimal_mark)) return NAN;
  const double value = amounts ? amounts->survey.add(cell, amounts->format, rows, row)
                               : to_number(cell, rows.decimal_mark).value_or(NAN);
  if (options.task->labels == LabelKind::kFlags && value != 0 && value != 1) {
    rows.refuse(row,
                "{} has {}, and a label is 0 or 1. Choose the labels' columns with --label-column, "
                "or pass what stands for no label to --unlabelled. If it numbers a node's labels, "
                "write them as text, such as [3, 7].",
                title, excerpt(to_text(cell)));
  }
  if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
    rows.refuse(row,
                "{} has {}, and a regression needs finite numbers. Choose its columns with "
                "--label-column, or pass what stands for no value to --unlabelled.",
                title, excerpt(to_text(cell)));
  }
  return value;
}

void add_names(const Field& field, std::vector<std::string>& names) {
  const bool numbered = field.name.empty() || field.list_width > 0;
  for (std::size_t i = 0; i < std::max<std::size_t>(1, field.list_width); ++i)
    names.push_back(numbered ? fmt::format("{}{}", field.name, names.size()) : field.name);
}

/// Empty unless f32 would lose some column's spread.
std::vector<double> offsets_for(std::span<const ValueRange> ranges) {
  const auto is_lost = [](const ValueRange& range) {
    return range.loses_spread_in(FeatureType::kF32);
  };
  std::vector<double> offsets;
  if (std::ranges::none_of(ranges, is_lost)) return offsets;
  for (const ValueRange& range : ranges) offsets.push_back(is_lost(range) ? range.least : 0);
  return offsets;
}

/// Writes each value less its column's offset, if there are any. If there are none, and f32 turns
/// out to lose a column's spread, the result has the offsets to write them again with.
Labels write_columns(const TargetTable& source, const Numbering& numbering,
                     const TestExamples& tested, const ImportOptions& options, const Path& folder,
                     const std::vector<double>& offsets, Report& report) {
  const Table& table = *source.nodes.table;
  Labels labels{{}, {}, options.task, offsets};
  std::vector<std::string> titles;
  const std::vector<std::string> no_words;
  std::vector<Amounts> amounts;
  for (const std::size_t column : source.columns) {
    add_names(table.fields[column], labels.class_names);
    titles.push_back(table.title(column));
    if (options.task->labels == LabelKind::kValues)
      amounts.push_back(
          {{.decimal_mark = decimal_mark_of(table, column, options), .missing = &no_words}, {}});
  }
  TargetFile file(folder, numbering.ids().size(), labels.class_names.size());
  std::vector<float> values;
  std::vector<ValueRange> ranges(labels.class_names.size());
  const auto add = [&](NodeId node, double value) {
    if (!std::isnan(value) && !tested.has(node)) ranges[values.size()].add(value);
    values.push_back(static_cast<float>(offsets.empty() ? value : value - offsets[values.size()]));
  };
  numbering.for_each_node(
      source.nodes, source.columns, Order::kRows,
      [&](const Rows& rows, std::span<const NodeId> nodes) {
        for (std::size_t row = 0; row < rows.count; ++row) {
          values.clear();
          for (std::size_t c = 0; c < source.columns.size(); ++c) {
            const std::size_t width =
                std::max<std::size_t>(1, table.fields[source.columns[c]].list_width);
            for (std::size_t i = 0; i < width; ++i)
              add(nodes[row], target_in(rows.columns[c].at(row * width + i), rows, row, titles[c],
                                        options, amounts.empty() ? nullptr : &amounts[c]));
          }
          file.set(nodes[row], values);
        }
      });
  for (std::size_t c = 0; c < amounts.size(); ++c)
    amounts[c].survey.check_amounts(table, source.columns[c], options, report);
  if (const std::optional<std::size_t> empty = file.empty_column())
    fail(Kind::kInvalid,
         "{} gives no node a value for {}, so nothing could be learnt of it. Choose the other "
         "columns with --label-column.",
         table.name, excerpt(labels.class_names[*empty]));
  labels.of_node = file.finish();
  if (offsets.empty()) labels.target_offsets = offsets_for(ranges);
  return labels;
}

/// The length of the lists in the column's first rows, if they have no word or number above 1, and
/// either are all as long or are too long to be naming two labels.
std::size_t multi_hot_width(const Field& field, const ImportOptions& options) {
  std::vector<std::size_t> lengths;
  for (const std::string& text : field.sample) {
    if (means_none(text_cell(text), options)) continue;
    const std::vector<std::string> tags = tags_in(text_cell(text), options);
    for (const std::string& tag : tags) {
      if (!tag.empty() && to_number(text_cell(tag)).value_or(2) > 1) return 0;
    }
    if (!tags.empty()) lengths.push_back(tags.size());
  }
  if (lengths.empty()) return 0;
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  return longest > (shortest == longest ? 1U : 2U) ? longest : 0;
}

Labels write_multi_hot(const TargetTable& source, std::size_t width, const Numbering& numbering,
                       const ImportOptions& options, const Path& folder) {
  const std::string title = source.nodes.table->title(source.columns[0]);
  TargetFile file(folder, numbering.ids().size(), width);
  numbering.for_each_node(
      source.nodes, source.columns, Order::kRows,
      [&](const Rows& rows, std::span<const NodeId> nodes) {
        for (std::size_t row = 0; row < rows.count; ++row) {
          if (means_none(rows.columns[0].at(row), options)) continue;
          std::vector<float> values;
          for (const std::string& word : tags_in(rows.columns[0].at(row), options))
            values.push_back(
                static_cast<float>(target_in(text_cell(word), rows, row, title, options)));
          if (values.size() != width)
            rows.refuse(row, "{} holds a list of {}, where another has {}. Give every row as many.",
                        title, values.size(), width);
          file.set(nodes[row], values);
        }
      });
  Labels labels{file.finish(), {}};
  while (labels.class_names.size() < width)
    labels.class_names.push_back(fmt::to_string(labels.class_names.size()));
  return labels;
}

}  // namespace

Labels write_targets(const TargetTable& source, const Numbering& numbering,
                     const TestExamples& tested, const ImportOptions& options, const Path& folder,
                     Report& report) {
  const Table& table = *source.nodes.table;
  const bool tags = holds_tags(source, numbering, options);
  const std::size_t width = tags ? multi_hot_width(table.fields[source.columns[0]], options) : 0;
  Labels labels;
  if (width > 0) {
    labels = write_multi_hot(source, width, numbering, options, folder);
  } else if (tags) {
    labels = write_tags(source, numbering, tested, options, folder, report);
  } else {
    labels = write_columns(source, numbering, tested, options, folder, {}, report);
  }
  if (const std::vector<double> offsets = labels.target_offsets; !offsets.empty()) {
    std::filesystem::remove(folder / "targets.bin");
    labels = write_columns(source, numbering, tested, options, folder, offsets, report);
  }
  if (source.names.size() == labels.class_names.size()) labels.class_names = source.names;
  labels.task = options.task;
  if (std::ranges::count(labels.of_node, 0) == 0)
    fail(Kind::kInvalid, "{} gives no node a value in {}. Choose another --label-column (or none).",
         table.name, list_columns(table, source.columns));
  report.note("labels", "{}: {} a node, {} {}", table.name,
              counted(labels.class_names.size(),
                      options.task->labels == LabelKind::kFlags ? "label" : "value"),
              tags ? "named in" : "from", list_columns(table, source.columns));
  if (tags)
    report.note(
        "labels", "the first are {::?}",
        std::span(labels.class_names).first(std::min<std::size_t>(5, labels.class_names.size())));
  return labels;
}

Labels copy_targets(const StoredLabels& source, const Path& folder, const Work& work) {
  const Dataset& dataset = *source.dataset;
  Labels labels{std::vector<Label>(dataset.shape.nodes), source.class_names, dataset.shape.task,
                dataset.manifest.target_offsets};
  load_labels(dataset, labels.of_node, work.stop);
  copy_file(dataset.folder / "targets.bin", folder / "targets.bin", work);
  return labels;
}

}  // namespace millrace::importers
