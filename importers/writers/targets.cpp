#include "importers/writers/targets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"
#include "importers/io/holes.h"
#include "importers/sources/columns.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kMostTags = 4096;

/// targets.bin, a row at a time in any order. Rows that follow each other are written together.
class TargetFile {
 public:
  TargetFile(const Path& folder, std::uint64_t nodes, std::uint64_t width)
      : file_(folder / "targets.bin"), width_(width), labels_(nodes, kUnlabelled), filled_(width) {}

  void set(NodeId node, std::span<const float> row) {
    if (std::ranges::all_of(row, [](float value) { return std::isnan(value); })) return;
    labels_[node] = 0;
    for (std::size_t i = 0; i < width_; ++i) filled_[i] = filled_[i] || !std::isnan(row[i]);
    put(node, row);
  }

  /// A column that has no value, if others have.
  std::optional<std::size_t> empty_column() const {
    const auto found = std::ranges::find(filled_, false);
    if (found == filled_.end() || std::ranges::count(filled_, true) == 0) return std::nullopt;
    return found - filled_.begin();
  }

  std::vector<Label> finish() {
    const std::vector<float> nothing(width_, NAN);
    for (std::uint64_t node = 0; node < labels_.size(); ++node) {
      if (labels_[node] == kUnlabelled) put(node, nothing);
    }
    file_.write(first_, std::span(run_));
    file_.sync();
    return std::move(labels_);
  }

 private:
  void put(std::uint64_t node, std::span<const float> row) {
    if (node * width_ != first_ + run_.size() || run_.size() > kMiB) {
      file_.write(first_, std::span(run_));
      run_.clear();
      first_ = node * width_;
    }
    run_.insert(run_.end(), row.begin(), row.end());
  }

  OutputFile file_;
  std::uint64_t width_;
  std::vector<Label> labels_;
  std::vector<bool> filled_;
  std::uint64_t first_ = 0;
  std::vector<float> run_;
};

bool means_none(const Cell& cell, const ImportOptions& options, char decimal_mark = '.') {
  if (!options.unlabelled) return is_missing(cell);
  return is_empty(cell) || std::ranges::count(*options.unlabelled, to_text(cell)) > 0 ||
         std::ranges::count(*options.unlabelled, category_of(cell, decimal_mark)) > 0;
}

float target_in(const Cell& cell, const Rows& rows, std::size_t row, const std::string& title,
                const ImportOptions& options) {
  if (means_none(cell, options, rows.decimal_mark)) return NAN;
  const double value = to_number(cell, rows.decimal_mark).value_or(NAN);
  if (options.task == Task::kMultilabel && value != 0 && value != 1) {
    rows.refuse(row,
                "{} has {}, and a label is 0 or 1. Choose the labels' columns with --label-column, "
                "or pass what stands for no label to --unlabelled.",
                title, excerpt(to_text(cell)));
  }
  if (!(std::abs(value) <= std::numeric_limits<float>::max())) {
    rows.refuse(row,
                "{} has {}, and a regression needs finite numbers. Choose its columns with "
                "--label-column, or pass what stands for no value to --unlabelled.",
                title, excerpt(to_text(cell)));
  }
  return static_cast<float>(value);
}

Labels write_columns(const TargetTable& source, const Numbering& numbering,
                     const ImportOptions& options, const Path& folder) {
  const Table& table = *source.nodes.table;
  Labels labels;
  std::vector<std::string> titles;
  for (const std::size_t column : source.columns) {
    const Field& field = table.fields[column];
    for (std::size_t i = 0; i < std::max<std::size_t>(1, field.list_width); ++i) {
      labels.class_names.push_back(field.name.empty() || field.list_width > 0
                                       ? fmt::format("{}{}", field.name, labels.class_names.size())
                                       : field.name);
    }
    titles.push_back(table.title(column));
  }
  TargetFile file(folder, numbering.ids().size(), labels.class_names.size());
  std::vector<float> values;
  numbering.for_each_node(source.nodes, source.columns, Order::kRows,
                          [&](const Rows& rows, std::span<const NodeId> nodes) {
                            for (std::size_t row = 0; row < rows.count; ++row) {
                              values.clear();
                              for (std::size_t c = 0; c < source.columns.size(); ++c) {
                                const std::size_t width = std::max<std::size_t>(
                                    1, table.fields[source.columns[c]].list_width);
                                for (std::size_t i = 0; i < width; ++i)
                                  values.push_back(target_in(rows.columns[c].at(row * width + i),
                                                             rows, row, titles[c], options));
                              }
                              file.set(nodes[row], values);
                            }
                          });
  if (const std::optional<std::size_t> empty = file.empty_column())
    fail(Kind::kInvalid,
         "{} gives no node a value for {}, so nothing could be learnt of it. Choose the other "
         "columns with --label-column.",
         table.name, excerpt(labels.class_names[*empty]));
  labels.of_node = file.finish();
  return labels;
}

std::vector<std::string> split_words(const std::string& text, const char* separators) {
  std::vector<std::string> words;
  boost::split(words, text, boost::is_any_of(separators));
  for (std::string& word : words) boost::trim(word);
  std::erase(words, "");
  return words;
}

/// Also from a list, tuple, set or array as Python prints it.
std::vector<std::string> tags_in(const Cell& cell) {
  std::string text = boost::replace_all_copy(to_text(cell), "\u00A0", " ");
  if (text == "set()") return {};
  const bool enclosed =
      text.find_first_of("[({") == 0 && text.find_last_of("])}") == text.size() - 1;
  if (enclosed) text = text.substr(1, text.size() - 2);
  if (enclosed && text.find_first_of("'\"") != std::string::npos) {
    std::vector<std::string> quoted;
    for (std::size_t start = 0; (start = text.find_first_of("'\"", start)) != std::string::npos;) {
      const std::size_t end = std::min(text.find(text[start], start + 1), text.size());
      quoted.push_back(text.substr(start + 1, end - start - 1));
      start = end + 1;
    }
    return quoted;
  }
  const std::vector<std::string> words = split_words(text, ",;| \t\r\n");
  return std::ranges::all_of(
             words, [](const std::string& word) { return to_number(text_cell(word)).has_value(); })
             ? words
             : split_words(text, ",;|");
}

/// The length of the lists in the column's first rows, if each is as long and has only 0 and 1.
std::size_t multi_hot_width(const Field& field, const ImportOptions& options) {
  std::set<std::size_t> lengths;
  for (const std::string& text : field.sample) {
    if (means_none(text_cell(text), options)) continue;
    const std::vector<std::string> tags = tags_in(text_cell(text));
    for (const std::string& tag : tags) {
      if (const double value = to_number(text_cell(tag)).value_or(-1); value != 0 && value != 1)
        return 0;
    }
    lengths.insert(tags.size());
  }
  return lengths.size() == 1 && *lengths.begin() > 1 ? *lengths.begin() : 0;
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
          for (const std::string& word : tags_in(rows.columns[0].at(row)))
            values.push_back(target_in(text_cell(word), rows, row, title, options));
          if (values.size() != width)
            rows.refuse(row,
                        "{} holds a list of {}, where the first has {}. Give every row as many.",
                        title, values.size(), width);
          file.set(nodes[row], values);
        }
      });
  Labels labels{file.finish(), {}};
  while (labels.class_names.size() < width)
    labels.class_names.push_back(fmt::to_string(labels.class_names.size()));
  return labels;
}

/// "art zoo" beside "art" and "zoo" is two labels, or the name of a third.
void refuse_joined_names(const std::vector<std::string>& sorted_names, const Table& table) {
  const auto is_joined = [&](const std::string& name) {
    const std::vector<std::string> words = split_words(name, " ");
    return words.size() > 1 && std::ranges::all_of(words, [&](const std::string& word) {
             return std::ranges::binary_search(sorted_names, word);
           });
  };
  if (std::ranges::count_if(sorted_names, is_joined) * 3 < std::ssize(sorted_names) ||
      sorted_names.empty())
    return;
  fail(Kind::kInvalid,
       "{} has labels such as {}, whose words are labels too. If spaces divide a node's labels, "
       "put | in their place.",
       table.name, excerpt(*std::ranges::find_if(sorted_names, is_joined)));
}

bool holds_tags(const TargetTable& source, const ImportOptions& options) {
  const Field& field = source.nodes.table->fields[source.columns[0]];
  return options.task == Task::kMultilabel && source.columns.size() == 1 && field.list_width == 0 &&
         std::ranges::any_of(field.sample, [&](const std::string& text) {
           const Cell cell = text_cell(text);
           return !means_none(cell, options) && !to_number(cell);
         });
}

Labels write_tags(const TargetTable& source, const Numbering& numbering,
                  const ImportOptions& options, const Path& folder) {
  const auto for_each_row = [&](const auto& visit) {
    numbering.for_each_node(source.nodes, source.columns, Order::kRows,
                            [&](const Rows& rows, std::span<const NodeId> nodes) {
                              for (std::size_t row = 0; row < rows.count; ++row) {
                                if (const Cell cell = rows.columns[0].at(row);
                                    !means_none(cell, options))
                                  visit(rows, row, nodes[row], tags_in(cell));
                              }
                            });
  };
  std::map<std::string, std::size_t> numbers;
  for_each_row([&](const Rows& rows, std::size_t row, NodeId /*node*/,
                   const std::vector<std::string>& tags) {
    for (const std::string& tag : tags) {
      if (numbers.try_emplace(tag).second) check_name(tag, rows, row);
    }
    if (numbers.size() > kMostTags)
      rows.refuse(row,
                  "there are over {} different labels, which is the limit. Is this the right "
                  "--label-column?",
                  commas(kMostTags));
  });
  Labels labels;
  for (auto& [name, number] : numbers) {
    number = labels.class_names.size();
    labels.class_names.push_back(name);
  }
  refuse_joined_names(labels.class_names, *source.nodes.table);
  TargetFile file(folder, numbering.ids().size(), numbers.size());
  for_each_row([&](const Rows& /*rows*/, std::size_t /*row*/, NodeId node,
                   const std::vector<std::string>& tags) {
    std::vector<float> values(numbers.size());
    for (const std::string& tag : tags) values[numbers.at(tag)] = 1;
    file.set(node, values);
  });
  labels.of_node = file.finish();
  return labels;
}

}  // namespace

Labels write_targets(const TargetTable& source, const Numbering& numbering,
                     const ImportOptions& options, const Path& folder, Report& report) {
  const Table& table = *source.nodes.table;
  const bool tags = holds_tags(source, options);
  const std::size_t width = tags ? multi_hot_width(table.fields[source.columns[0]], options) : 0;
  Labels labels = width > 0
                      ? write_multi_hot(source, width, numbering, options, folder)
                      : (tags ? write_tags : write_columns)(source, numbering, options, folder);
  if (source.names.size() == labels.class_names.size()) labels.class_names = source.names;
  labels.task = options.task;
  if (std::ranges::count(labels.of_node, 0) == 0)
    fail(Kind::kInvalid, "{} gives no node a value in {}. Choose another --label-column (or none).",
         table.name, list_columns(table, source.columns));
  report.note(
      "labels", "{}: {} a node, {} {}", table.name,
      counted(labels.class_names.size(), options.task == Task::kMultilabel ? "label" : "value"),
      tags ? "named in" : "from", list_columns(table, source.columns));
  report.note(
      "labels", "the first are {::?}",
      std::span(labels.class_names).first(std::min<std::size_t>(5, labels.class_names.size())));
  return labels;
}

Labels copy_targets(const StoredLabels& source, const Path& folder, const Work& work) {
  const Dataset& dataset = *source.dataset;
  Labels labels{std::vector<Label>(dataset.shape.nodes), source.class_names, dataset.shape.task};
  load_labels(dataset, labels.of_node, work.stop);
  copy_file(dataset.folder / "targets.bin", folder / "targets.bin", work);
  return labels;
}

}  // namespace millrace::importers
