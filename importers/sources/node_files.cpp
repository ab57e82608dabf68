#include "importers/sources/node_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>
#include <set>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/numpy.h"
#include "importers/sources/splits.h"
#include "importers/sources/sql_expression.h"
#include "importers/sources/targets.h"
#include "importers/tables/array_table.h"

namespace millrace::importers {
namespace {

/// A node table, and those of its columns that have no purpose yet.
struct OpenTable {
  NodeTable nodes;
  std::vector<std::size_t> free;
  std::vector<SplitRule> splits;
  std::set<std::size_t> kept = {};  ///< Features, though they hold labels.

  const Table& table() const { return *nodes.table; }
};

bool holds_yes_and_no(const Field& field) {
  std::set<bool> answers;
  for (const std::string& cell : field.sample) {
    const std::string word = simplified(cell);
    const bool yes = to_number(cell) == 1 || word == "yes" || word == "y" || word == "t";
    if (!yes && to_number(cell) != 0 && word != "no" && word != "n" && word != "f") return false;
    answers.insert(yes);
  }
  return answers.size() == 2;
}

/// "tag" for "Tag_12".
std::string unnumbered(std::string_view name) {
  const std::string simple = simplified(name);
  return simple.substr(0, simple.find_last_not_of("0123456789") + 1);
}

[[noreturn]] void refuse_unknown_column(std::string_view flag, const std::string& given) {
  fail(Kind::kInvalid,
       "{} is {}, and no table in --features has a column of that name. With several tables, give "
       "a name and not a number.",
       flag, excerpt(given));
}

class NodeFiles {
 public:
  NodeFiles(const Inputs& inputs, const ImportOptions& options, Parts& parts, Report& report)
      : inputs_(&inputs), options_(&options), parts_(&parts), report_(&report) {}

  void add() {
    const auto& labels = inputs_->labels;
    if (!inputs_->features.empty()) parts_->features.clear();
    std::vector<OpenTable> tables;
    std::optional<std::size_t> same;
    for (const Input& input : inputs_->features) {
      if (is_numpy(input)) continue;
      const bool has_labels = labels && input.key == labels->key &&
                              full_path(input.files[0]) == full_path(labels->files[0]);
      if (has_labels) same = tables.size();
      tables.push_back(open(input, !labels || has_labels));
    }

    add_labels(tables, same);
    take_all_features(tables, tables.begin());
    refuse_idle_flags(!tables.empty());
    add_row_ids();
    add_split_files();
  }

  void add_features(const std::optional<NodeTable>& first, const Withheld& withheld,
                    std::set<std::string> label_names, std::set<std::size_t> kept) {
    label_names_ = std::move(label_names);
    std::vector<OpenTable> tables;
    if (first) tables.push_back(with_free_columns(*first, column_splits(*first, "")));
    if (first) tables[0].kept = std::move(kept);
    for (const Input& input : inputs_->features) {
      if (!is_numpy(input)) tables.push_back(open(input, false));
    }
    for (OpenTable& opened : tables) {
      std::erase_if(opened.free, [&](std::size_t column) {
        return withheld.has(opened.table(), column) && !opened.kept.contains(column);
      });
    }
    if (first) parts_->features.push_back(take_features(tables[0], tables));
    take_all_features(tables, tables.begin() + (first ? 1 : 0));
    if (tables.empty()) refuse_column_flags();
    add_row_ids();
    parts_->splits.clear();
  }

 private:
  /// `table` is that of the first input that is no array.
  void take_all_features(std::vector<OpenTable>& tables, std::vector<OpenTable>::iterator table) {
    for (const Input& input : inputs_->features) {
      parts_->features.push_back(is_numpy(input) ? open_numpy_features(input)
                                                 : take_features(*table++, tables));
    }
  }

  void add_row_ids() {
    if (const auto& ids = inputs_->node_ids) {
      parts_->row_ids = is_numpy(*ids) ? NodeTable{array_table(open_array(*ids)), 0}
                                       : require_ids(open_table(*ids), options_->id_column);
    }
  }

  TablePtr open_table(const Input& input) const {
    return importers::open_table(input, options_->node_text, options_->memory_limit);
  }

  /// `same` is the one of the features' tables that --labels names too.
  void add_labels(std::vector<OpenTable>& tables, std::optional<std::size_t> same) {
    const auto& labels = inputs_->labels;
    if (is_none(options_->label_column)) {
      parts_->labels = {};
    } else if (labels && is_numpy(*labels)) {
      parts_->labels = open_numpy_labels(*labels, *options_);
    } else if (labels && !same) {
      OpenTable own = open(*labels, true, options_->task->labels == LabelKind::kFlags);
      if (parts_->times && options_->time.file.empty()) {
        for (const std::size_t column : parts_->times->columns) std::erase(own.free, column);
      }
      wants_targets(*options_) ? take_targets(own, /*has_features=*/false) : take_labels(own, true);
      check_rest(own);
    } else if (!tables.empty()) {
      OpenTable& table = same ? tables[*same] : table_of_labels(tables);
      take_splits(table);
      if (!wants_targets(*options_)) {
        // The LINQS datasets' .content files end each row with its class.
        take_labels(table, same || table.table().name.find(".content") != std::string::npos);
      } else if (same || !options_->label_column.empty() || parts_->labels.index() == 0) {
        take_targets(table, /*has_features=*/true);
      }
    }
  }

  /// For the columns that a table of labels has besides those.
  void check_rest(const OpenTable& own) {
    const Table& table = own.table();
    std::vector<std::size_t> rest = own.free;
    std::erase_if(rest, [&](std::size_t column) { return is_index(table, column); });
    if (rest.empty()) return;
    const auto answers = std::ranges::find_if(
        rest, [&](std::size_t column) { return holds_yes_and_no(table.fields[column]); });
    // In a wide table, it is more likely one feature of many.
    if (rest.size() <= 3 && answers != rest.end() && options_->task->labels != LabelKind::kValues) {
      report_->ask(
          Ambiguity::kExtraColumn,
          fmt::format("each row of {} gives its node a label, whatever is in {}.", table.name,
                      table.title(*answers)),
          "If that says whether the label holds, keep only the rows where it does. If not");
      rest.erase(answers);
      if (rest.empty()) return;
    }
    if (inputs_->labels_were_found) {
      std::string features;
      for (const Input& input : inputs_->features) features += input.name + ",";
      fail(Kind::kInvalid,
           "{0} has {1} beside its labels.\nPass --features {2}{0} if they are features, or "
           "--labels {0} to leave them out.",
           table.name, list_columns(table, rest), features);
    }
    report_->note("not used", "{} in {}", list_columns(table, rest), table.name);
  }

  static OpenTable with_free_columns(const NodeTable& nodes, std::vector<SplitRule> splits) {
    OpenTable opened{nodes, {}, std::move(splits)};
    const Table& table = opened.table();
    if (table.fields[0].sample.empty())
      fail(Kind::kInvalid, "{} has a header and no rows. Export it again, or leave it out.",
           table.name);
    opened.free = live_columns(table);
    for (std::size_t column = 0; column < table.fields.size(); ++column) {
      if (table.fields[column].is_partition) opened.free.push_back(column);
    }
    std::erase(opened.free, opened.nodes.id_column);
    for (const SplitRule& rule : opened.splits) std::erase(opened.free, rule.columns[0]);
    return opened;
  }

  /// --split-column is about the table that has the labels, if there are two.
  OpenTable open(const Input& input, bool heeds_split_flag, bool may_repeat = false) {
    const NodeTable nodes = find_ids(open_table(input), options_->id_column, may_repeat);
    const Table& table = *nodes.table;
    const std::string& named = options_->split_column;
    const bool heeds = (heeds_split_flag || is_numpy(inputs_->labels.value_or(input))) &&
                       (inputs_->features.size() < 2 || is_none(named) || has_name(table, named));
    OpenTable opened = with_free_columns(nodes, column_splits(nodes, heeds ? named : ""));
    take_splits(opened);
    report_->note("nodes", "{}: {}; {}", table.name, table.description,
                  opened.nodes.id_column ? "ids in " + table.title(*opened.nodes.id_column)
                                         : "row k is node k");
    return opened;
  }

  void take_splits(const OpenTable& opened) {
    if (opened.splits.empty()) return;
    std::vector<std::size_t> columns;
    columns.reserve(opened.splits.size());
    for (const SplitRule& rule : opened.splits) columns.push_back(rule.columns[0]);
    parts_->splits = opened.splits;
    parts_->splits_from =
        fmt::format("{} of {}", list_columns(opened.table(), columns), opened.table().name);
  }

  /// The one of several tables that has the labels' column, or else the first.
  OpenTable& table_of_labels(std::vector<OpenTable>& tables) const {
    const std::string& given = options_->label_column;
    const std::string name = wants_targets(*options_) ? given.substr(0, given.find(',')) : given;
    if (tables.size() == 1) return tables[0];
    OpenTable* found = nullptr;
    for (OpenTable& opened : tables) {
      if (name.empty() ? !column_meaning(opened.table(), Meaning::kLabel, "--label-column")
                       : !has_name(opened.table(), name))
        continue;
      if (found) {
        fail(Kind::kInvalid, "both {} and {} have a column of labels. Give one as --labels too.",
             found->table().name, opened.table().name);
      }
      found = &opened;
    }
    if (!found && !name.empty()) refuse_unknown_column("--label-column", name);
    return found ? *found : tables[0];
  }

  /// The columns of this table that a flag names. Among several tables, it must give names.
  static std::set<std::size_t> flagged(const Table& table, std::span<const OpenTable> tables,
                                       const std::vector<std::string>& values,
                                       std::string_view flag) {
    std::set<std::size_t> columns;
    for (const std::string& given : values) {
      if (tables.size() == 1 || has_name(table, given)) {
        columns.insert(find_column(table, given, flag));
      } else if (std::ranges::none_of(tables, [&](const OpenTable& other) {
                   return has_name(other.table(), given);
                 })) {
        refuse_unknown_column(flag, given);
      }
    }
    return columns;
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
      return is_index(table, column) || table.fields[column].is_partition ||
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
    if (columns.size() > 1)
      std::erase_if(columns, [&](std::size_t column) { return table.fields[column].is_partition; });
    if (columns.size() > 1 && !table.has_names()) {
      std::erase_if(columns,
                    [&](std::size_t column) { return !is_mostly_text(table.fields[column]); });
      if (columns != std::vector{opened.free.back()}) return std::nullopt;
    }
    return columns.size() == 1 ? std::optional(columns[0]) : std::nullopt;
  }

  FeatureSource take_features(const OpenTable& opened, std::span<const OpenTable> tables) {
    const Table& table = opened.table();
    std::set one_hot = flagged(table, tables, options_->one_hot, "--one-hot");
    std::set categories = flagged(table, tables, options_->categories, "--categories");
    const std::set dropped = flagged(table, tables, options_->drop_columns, "--drop-columns");
    FeatureTable features{opened.nodes, {}};
    std::vector<std::size_t> unused;
    for (const std::size_t column : opened.free) {
      const Field& field = table.fields[column];
      const FeatureTable::Source source{
          column, one_hot.erase(column) > 0, categories.erase(column) > 0,
          opened.kept.contains(column) ? sql_name(table, column) : ""};
      const bool coded = source.one_hot || source.is_category || opened.kept.contains(column);
      const bool gives_answer =
          name_means(field.name, Meaning::kLabel) ||
          (!field.name.empty() && !looks_numeric(field.name) &&
           std::ranges::count(label_names_, simplified(field.name), simplified) > 0);
      if (dropped.contains(column) || (!coded && (gives_answer || is_index(table, column)))) {
        unused.push_back(column);
        continue;
      }
      if (!coded && may_be_label(field.name)) {
        report_->ask(
            Ambiguity::kLabelLikeFeature,
            fmt::format("{} of {} is named like a label.", table.title(column), table.name),
            fmt::format("If it gives the answer away, pass --drop-columns {}. If it is a feature",
                        table.flag_value(column)));
      }
      claim_name(table, column);
      features.columns.push_back(source);
    }
    if (!one_hot.empty() || !categories.empty()) {
      fail(Kind::kInvalid, "{} names {} of {}, which holds ids, labels or splits.",
           one_hot.empty() ? "--categories" : "--one-hot",
           table.title(*(one_hot.empty() ? categories : one_hot).begin()), table.name);
    }
    if (!unused.empty())
      report_->note("not used", "{} in {}", list_columns(table, unused), table.name);
    return features;
  }

  /// A model finds its columns by name, in any letter case.
  void claim_name(const Table& table, std::size_t column) {
    const std::string& name = table.fields[column].name;
    if (name.empty()) return;
    const auto [owner, is_new] = feature_names_.try_emplace(boost::to_lower_copy(name), &table);
    if (is_new) return;
    if (owner->second == &table) {
      fail(Kind::kInvalid,
           "{} has two columns named {}, and a model finds its features by name. Rename one, or "
           "pass --drop-columns {}.",
           table.name, excerpt(name), column + 1);
    }
    fail(Kind::kInvalid,
         "{} and {} both have a column named {}, and a model finds its features by name. Rename or "
         "remove one.",
         owner->second->name, table.name, excerpt(name));
  }

  /// "y" beside labels that have no name, or "tag3" beside the labels "tag1" and "tag2".
  bool may_be_label(const std::string& name) const {
    if (parts_->labels.index() == 0 && label_names_.empty()) return false;
    if (std::ranges::all_of(label_names_, &std::string::empty)) return simplified(name) == "y";
    const std::string stem = unnumbered(name);
    return wants_targets(*options_) && !stem.empty() &&
           std::ranges::count(label_names_, stem, unnumbered) > 0;
  }

  void refuse_column_flags() const {
    if (!options_->one_hot.empty() || !options_->drop_columns.empty() ||
        !options_->categories.empty() || !options_->categories_from.empty() ||
        !options_->missing.empty()) {
      fail(Kind::kInvalid,
           "--categories, --categories-from, --one-hot, --missing and --drop-columns are about the "
           "columns of a text or Parquet table. Give one as --features.");
    }
  }

  void refuse_idle_flags(bool has_feature_table) const {
    if (!has_feature_table) refuse_column_flags();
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
    std::size_t starting_with_zero = 0;
    for (const Split split : kSplits) {
      const auto& input = inputs_->splits.at(split);
      if (!input) continue;
      if (names.empty()) parts_->splits.clear();
      names.push_back(input->name);
      if (is_numpy(*input)) {
        parts_->splits.push_back(
            array_split(open_array(*input), split, false, *options_, *report_));
      } else {
        const NodeTable nodes = require_ids(open_table(*input), options_->id_column);
        refuse_mask_by_id(nodes);
        parts_->splits.push_back(
            listed_split(nodes.table, nodes.id_column.value_or(0), split, false));
        starting_with_zero +=
            static_cast<int>(nodes.table->may_have_header && parts_->splits.back().lists_nodes);
      }
    }
    // Whatever wrote one of them wrote the others, so one that starts in another way settles it.
    if (!names.empty() && starting_with_zero == names.size()) {
      fail(Kind::kInvalid,
           "{} starts with 0, which could be a node or the header that pandas gives an unnamed "
           "column. Pass --node-header no if it is a node, or --node-header yes.",
           names[0]);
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
  std::map<std::string, const Table*> feature_names_;
};

}  // namespace

void add_node_files(const Inputs& inputs, const ImportOptions& options, Parts& parts,
                    Report& report) {
  NodeFiles(inputs, options, parts, report).add();
}

void add_features(const std::optional<NodeTable>& first, const Inputs& inputs,
                  const Withheld& withheld, std::set<std::string> label_names,
                  std::set<std::size_t> kept, const ImportOptions& options, Parts& parts,
                  Report& report) {
  NodeFiles(inputs, options, parts, report)
      .add_features(first, withheld, std::move(label_names), std::move(kept));
}

void Withheld::add(const Table& table, std::size_t column) {
  columns_.try_emplace({full_path(table.name), column}, false);
}

void Withheld::add_label(const Table& table, std::size_t column) {
  columns_[{full_path(table.name), column}] = true;
}

bool Withheld::has(const Table& table, std::size_t column) const {
  return columns_.contains({full_path(table.name), column});
}

bool Withheld::is_label(const Table& table, std::size_t column) const {
  const auto found = columns_.find({full_path(table.name), column});
  return found != columns_.end() && found->second;
}

}  // namespace millrace::importers
