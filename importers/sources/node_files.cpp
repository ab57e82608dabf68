#include "importers/sources/node_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/numpy.h"
#include "importers/sources/splits.h"
#include "importers/sources/targets.h"
#include "importers/tables/array_table.h"

namespace millrace::importers {
namespace {

/// A node table, and those of its columns that have no purpose yet.
struct OpenTable {
  NodeTable nodes;
  std::vector<std::size_t> free;
  std::vector<SplitRule> splits;

  const Table& table() const { return *nodes.table; }
};

class NodeFiles {
 public:
  NodeFiles(const Inputs& inputs, const ImportOptions& options, Parts& parts, Report& report)
      : inputs_(&inputs), options_(&options), parts_(&parts), report_(&report) {}

  void add() {
    const auto& features = inputs_->features;
    const auto& labels = inputs_->labels;
    std::optional<OpenTable> feature_table;
    if (features && is_numpy(*features)) parts_->features = open_numpy_features(*features);
    const bool same =
        features && labels && full_path(features->files[0]) == full_path(labels->files[0]);
    if (features && !is_numpy(*features)) feature_table = open(*features, !labels || same);

    if (is_none(options_->label_column)) {
      parts_->labels = {};
    } else if (labels && is_numpy(*labels)) {
      parts_->labels = open_numpy_labels(*labels, *options_);
    } else if (labels && !same) {
      OpenTable own = open(*labels, true, options_->task == Task::kMultilabel);
      wants_targets(*options_) ? take_targets(own, /*has_features=*/false) : take_labels(own, true);
    } else if (feature_table && wants_targets(*options_)) {
      if (same || !options_->label_column.empty() || parts_->labels.index() == 0)
        take_targets(*feature_table, /*has_features=*/true);
    } else if (feature_table) {
      // The LINQS datasets' .content files end each row with its class.
      take_labels(*feature_table,
                  same || feature_table->table().name.find(".content") != std::string::npos);
    }
    if (feature_table) take_features(*feature_table);
    refuse_idle_flags(feature_table.has_value());

    if (const auto& ids = inputs_->node_ids) {
      parts_->row_ids =
          is_numpy(*ids) ? NodeTable{array_table(open_array(*ids)), 0}
                         : require_ids(open_table(*ids, options_->node_text), options_->id_column);
    }
    add_split_files();
  }

 private:
  /// --split-column is about the table that has the labels, if there are two.
  OpenTable open(const Input& input, bool heeds_split_flag, bool may_repeat = false) {
    OpenTable opened{
        find_ids(open_table(input, options_->node_text), options_->id_column, may_repeat), {}, {}};
    const Table& table = opened.table();
    opened.splits =
        column_splits(opened.nodes, heeds_split_flag || is_numpy(inputs_->labels.value_or(input))
                                        ? options_->split_column
                                        : "");
    opened.free = live_columns(table);
    std::erase(opened.free, opened.nodes.id_column);
    std::vector<std::size_t> split_columns;
    split_columns.reserve(opened.splits.size());
    for (const SplitRule& rule : opened.splits) split_columns.push_back(rule.columns[0]);
    for (const std::size_t column : split_columns) std::erase(opened.free, column);
    if (!opened.splits.empty()) {
      parts_->splits = opened.splits;
      parts_->splits_from = fmt::format("{} of {}", list_columns(table, split_columns), table.name);
    }
    report_->note("nodes", "{}: {}; {}", table.name, table.description,
                  opened.nodes.id_column ? "ids in " + table.title(*opened.nodes.id_column)
                                         : "row k is node k");
    return opened;
  }

  /// `expected` if the user said that this table has the labels.
  void take_labels(OpenTable& opened, bool expected) {
    const Table& table = opened.table();
    std::optional<std::size_t> column;
    if (!options_->label_column.empty()) {
      column = find_column(table, options_->label_column, "--label-column");
    } else if (expected || std::holds_alternative<std::monostate>(parts_->labels)) {
      column = column_meaning(table, Meaning::kLabel, "--label-column");
    }
    if (!column && !expected) return;
    if (!column) column = column_meaning(table, Meaning::kLooseLabel, "--label-column");
    if (!column) column = sole_candidate(opened);
    if (!column) {
      fail(Kind::kInvalid,
           "{} has {} besides its ids, and none is named like a label. Choose it with "
           "--label-column (a name, a number from 1, or last).",
           table.name,
           table.has_names() && !opened.free.empty() ? list_columns(table, opened.free)
                                                     : counted(opened.free.size(), "column"));
    }
    if (std::erase(opened.free, *column) == 0 || table.fields[*column].has_lists) {
      fail(Kind::kInvalid,
           "{} of {} holds ids, splits or lists, so it cannot hold the labels. Choose another with "
           "--label-column or --id-column.",
           table.title(*column), table.name);
    }
    parts_->labels = LabelTable{opened.nodes, *column};
    label_names_.insert(table.fields[*column].name);
  }

  /// Without --label-column: the one that is named like a label, or in a table of its own, all.
  void take_targets(OpenTable& opened, bool has_features) {
    const Table& table = opened.table();
    std::vector<std::size_t> usual = opened.free;
    std::erase_if(usual, [&](std::size_t column) {
      return is_index(table, column) ||
             (has_features && !name_means(table.fields[column].name, Meaning::kLabel));
    });
    const TargetTable targets = table_targets(opened.nodes, *options_, usual);
    if (targets.columns.empty())
      fail(Kind::kInvalid,
           "{} has no column that is named like a label. Choose them with --label-column, between "
           "commas.",
           table.name);
    for (const std::size_t column : targets.columns) {
      if (std::erase(opened.free, column) == 0)
        fail(Kind::kInvalid,
             "{} of {} holds ids or splits, so it cannot hold labels. Choose another with "
             "--label-column or --id-column.",
             table.title(column), table.name);
      label_names_.insert(table.fields[column].name);
    }
    parts_->labels = targets;
  }

  /// The only column left, or the last if it is the only one of text and there is no header.
  static std::optional<std::size_t> sole_candidate(const OpenTable& opened) {
    const Table& table = opened.table();
    std::vector<std::size_t> columns = opened.free;
    std::erase_if(columns, [&](std::size_t column) { return is_index(table, column); });
    if (columns.size() > 1 && !table.has_names()) {
      std::erase_if(columns,
                    [&](std::size_t column) { return !is_mostly_text(table.fields[column]); });
      if (columns != std::vector{opened.free.back()}) return std::nullopt;
    }
    return columns.size() == 1 ? std::optional(columns[0]) : std::nullopt;
  }

  void take_features(const OpenTable& opened) {
    const Table& table = opened.table();
    std::set<std::size_t> one_hot;
    std::set<std::size_t> dropped;
    for (const std::string& given : options_->one_hot)
      one_hot.insert(find_column(table, given, "--one-hot"));
    for (const std::string& given : options_->drop_columns)
      dropped.insert(find_column(table, given, "--drop-columns"));
    FeatureTable features{opened.nodes, {}};
    std::vector<std::size_t> unused;
    std::vector<std::size_t> texts;
    for (const std::size_t column : opened.free) {
      const Field& field = table.fields[column];
      const bool coded = one_hot.erase(column) > 0;
      const bool gives_answer =
          name_means(field.name, Meaning::kLabel) ||
          (!field.name.empty() && !looks_numeric(field.name) &&
           std::ranges::count(label_names_, simplified(field.name), simplified) > 0);
      if (dropped.contains(column) || (!coded && (gives_answer || is_index(table, column)))) {
        unused.push_back(column);
        continue;
      }
      if (!coded && is_mostly_text(field) && !holds_lists(field)) texts.push_back(column);
      if (!coded && may_be_label(field.name)) {
        report_->warn(
            "{} of {} is a feature. If it holds the labels, pass it to --label-column or "
            "--drop-columns.",
            table.title(column), table.name);
      }
      features.columns.push_back({column, coded});
    }
    if (!one_hot.empty()) {
      fail(Kind::kInvalid, "--one-hot names {} of {}, which holds ids, labels or splits.",
           table.title(*one_hot.begin()), table.name);
    }
    if (!texts.empty()) refuse_text(table, texts);
    if (!unused.empty())
      report_->note("not used", "{} in {}", list_columns(table, unused), table.name);
    parts_->features = std::move(features);
  }

  bool may_be_label(const std::string& name) const {
    if (std::ranges::all_of(label_names_, &std::string::empty))
      return name_means(name, Meaning::kLooseLabel);
    return wants_targets(*options_) &&
           std::ranges::any_of(label_names_, [&](const std::string& label) {
             return !simplified(label).empty() && simplified(name).starts_with(simplified(label));
           });
  }

  static bool holds_lists(const Field& field) {
    return std::ranges::any_of(field.sample,
                               [](const std::string& cell) { return cell.starts_with('['); });
  }

  [[noreturn]] static void refuse_text(const Table& table,
                                       const std::vector<std::size_t>& columns) {
    const auto& sample = table.fields[columns[0]].sample;
    const auto example = std::ranges::find_if(
        sample, [](const std::string& cell) { return !is_missing(cell) && !looks_numeric(cell); });
    fail(Kind::kInvalid,
         "{0} has text, such as {1}, in {2}, and features are numbers.\nPass --one-hot {3} to make "
         "a feature of each value, --drop-columns {3} to leave it out, or --label-column {3} if it "
         "holds the classes.",
         table.name, excerpt(*example), list_columns(table, columns), table.flag_value(columns[0]));
  }

  void refuse_idle_flags(bool has_feature_table) const {
    if (!has_feature_table && (!options_->one_hot.empty() || !options_->drop_columns.empty() ||
                               !options_->categories_from.empty())) {
      fail(Kind::kInvalid,
           "--categories-from, --one-hot and --drop-columns are about the columns of a text or "
           "Parquet table. Give "
           "one as --features.");
    }
    if (!options_->label_column.empty() && !is_none(options_->label_column) &&
        std::holds_alternative<std::monostate>(parts_->labels)) {
      fail(Kind::kInvalid,
           "--label-column needs a table to look in. Give one as --labels or --features.");
    }
    if (!options_->split_column.empty() && !is_none(options_->split_column) &&
        parts_->splits.empty()) {
      fail(Kind::kInvalid,
           "--split-column needs a table to look in. Give one as --labels or --features.");
    }
  }

  void add_split_files() {
    std::vector<std::string> names;
    for (const Split split : kSplits) {
      const auto& input = inputs_->splits.at(split);
      if (!input) continue;
      if (names.empty()) parts_->splits.clear();
      names.push_back(input->name);
      if (is_numpy(*input)) {
        parts_->splits.push_back(
            array_split(open_array(*input), split, false, *options_, *report_));
      } else {
        const NodeTable nodes =
            require_ids(open_table(*input, options_->node_text), options_->id_column);
        refuse_mask_by_id(nodes);
        parts_->splits.push_back(
            listed_split(nodes.table, nodes.id_column.value_or(0), split, false));
      }
    }
    if (!names.empty()) parts_->splits_from = fmt::to_string(fmt::join(names, ", "));
  }

  /// Taken for a list, it would put every node in the split.
  static void refuse_mask_by_id(const NodeTable& nodes) {
    for (const Field& field : nodes.table->fields) {
      const bool of_split = std::ranges::any_of(
          std::array{Meaning::kSplit, Meaning::kTrain, Meaning::kValid, Meaning::kTest},
          [&](Meaning meaning) { return name_means(field.name, meaning); });
      if (nodes.table->fields.size() == 1 || (!of_split && simplified(field.name) != "mask") ||
          std::set(field.sample.begin(), field.sample.end()).size() < 2)
        continue;
      fail(Kind::kInvalid,
           "{} has a column {}, so it is no plain list of a split's nodes. List only those, or put "
           "that column in the table of labels.",
           nodes.table->name, excerpt(field.name));
    }
  }

  const Inputs* inputs_;
  const ImportOptions* options_;
  Parts* parts_;
  Report* report_;
  std::set<std::string> label_names_;
};

}  // namespace

void add_node_files(const Inputs& inputs, const ImportOptions& options, Parts& parts,
                    Report& report) {
  NodeFiles(inputs, options, parts, report).add();
}

}  // namespace millrace::importers
