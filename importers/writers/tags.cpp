#include "importers/writers/tags.h"

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <functional>
#include <map>

#include "base/text.h"
#include "importers/nodes/id_cells.h"
#include "importers/sources/columns.h"
#include "importers/sources/targets.h"
#include "importers/writers/spellings.h"
#include "importers/writers/target_file.h"

namespace millrace::importers {
namespace {

std::vector<std::string> split_words(const std::string& text, const char* separators) {
  std::vector<std::string> words;
  boost::split(words, text, boost::is_any_of(separators));
  for (std::string& word : words) boost::trim(word);
  std::erase(words, "");
  return words;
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

bool repeats_a_node(const TargetTable& source, const Numbering& numbering) {
  std::vector<bool> seen(numbering.ids().size());
  const std::uint64_t rows = numbering.for_each_node(
      source.nodes, source.columns, Order::kRows,
      [&](const Rows& /*rows*/, std::span<const NodeId> nodes) {
        for (const NodeId node : nodes) seen[node] = true;
      },
      /*may_repeat=*/true);
  return std::cmp_less(std::ranges::count(seen, true), rows);
}

bool is_numeral(const std::string& word) {
  return to_number(text_cell(word)).has_value();
}

/// A number twice in a list is a value for each label, and not a label's number.
void refuse_repeated_number(std::vector<std::string> tags, const Rows& rows, std::size_t row) {
  std::erase_if(tags, std::not_fn(is_numeral));
  std::ranges::sort(tags);
  if (const auto twice = std::ranges::adjacent_find(tags); twice != tags.end())
    rows.refuse(
        row, "a list has {} twice. List the number of each label once, or give every label 0 or 1.",
        *twice);
}

void ask_about_further_rows(const TargetTable& source, std::uint64_t count, bool has_lists,
                            Report& report) {
  const Table& table = *source.nodes.table;
  report.note("labels", "a node has those of all its rows: {} after a node's first",
              counted(count, "row"));
  std::vector<std::size_t> others = live_columns(table);
  std::erase_if(others, [&](std::size_t column) {
    return column == source.columns[0] || column == source.nodes.id_column ||
           is_index(table, column);
  });
  if (!others.empty()) {
    report.ask(Ambiguity::kExtraColumn,
               fmt::format("each row of {} gives its node a label, whatever is in {}.", table.name,
                           list_columns(table, others)),
               "If that says whether the label holds, keep only the rows where it does. If not");
  }
  if (has_lists) {
    report.ask(Ambiguity::kLabelLists,
               fmt::format("{} has several rows for a node, and cells that list several labels.",
                           table.name),
               "If a comma, semicolon or | is part of a label's name, replace it. If they do "
               "divide labels");
  }
}

/// Lists the labels that have a count, and returns the number of each of their spellings.
std::map<std::string, std::size_t> number_tags(const std::map<std::string, std::uint64_t>& counts,
                                               std::vector<std::string>& names, Report& report) {
  const std::map<std::string, std::string> spellings = merge_spellings(counts, report);
  std::vector<std::string> late;
  for (const auto& [name, usual] : spellings) {
    if (name == usual) (counts.at(name) > 0 ? names : late).push_back(name);
  }
  if (!late.empty()) {
    report.warn(
        "only the test period has {} of the labels, such as {}. No model could learn those, so "
        "they are left out. To keep them, choose a later --test-from.",
        commas(late.size()), excerpt(late[0]));
  }
  std::map<std::string, std::size_t> numbers;
  for (const auto& [name, usual] : spellings) {
    if (counts.at(usual) > 0)
      numbers[name] = std::ranges::lower_bound(names, usual) - names.begin();
  }
  return numbers;
}

}  // namespace

std::vector<std::string> tags_in(const Cell& cell, const ImportOptions& options) {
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
  std::vector<std::string> words = split_words(text, ",;| \t\r\n");
  if (!std::ranges::all_of(words, is_numeral)) words = split_words(text, ",;|");
  for (std::string& word : words) {
    const bool missing = means_none(text_cell(word), options) || (enclosed && word == "None");
    word = missing ? "" : category_of(text_cell(word), '.');
  }
  return words;
}

bool holds_tags(const TargetTable& source, const Numbering& numbering,
                const ImportOptions& options) {
  const Field& field = source.nodes.table->fields[source.columns[0]];
  if (options.task->labels != LabelKind::kFlags || source.columns.size() != 1 ||
      field.list_width > 0)
    return false;
  bool numbers_labels = false;
  for (const std::string& text : field.sample) {
    if (means_none(text_cell(text), options)) continue;
    if (!is_numeral(text)) return true;
    numbers_labels = numbers_labels || to_integer(text_cell(text)).value_or(0) > 1;
  }
  return numbers_labels && repeats_a_node(source, numbering);
}

Labels write_tags(const TargetTable& source, const Numbering& numbering, const TestExamples& tested,
                  const ImportOptions& options, const Path& folder, Report& report) {
  const auto for_each_row = [&](const auto& visit) {
    numbering.for_each_node(
        source.nodes, source.columns, Order::kRows,
        [&](const Rows& rows, std::span<const NodeId> nodes) {
          for (std::size_t row = 0; row < rows.count; ++row) {
            if (means_none(rows.columns[0].at(row), options)) continue;
            std::vector<std::string> tags = tags_in(rows.columns[0].at(row), options);
            std::erase(tags, "");
            visit(rows, row, nodes[row], tags);
          }
        },
        /*may_repeat=*/true);
  };
  std::map<std::string, std::uint64_t> counts;
  bool has_lists = false;
  for_each_row(
      [&](const Rows& rows, std::size_t row, NodeId node, const std::vector<std::string>& tags) {
        refuse_repeated_number(tags, rows, row);
        has_lists = has_lists || tags.size() > 1;
        for (const std::string& tag : tags) {
          const auto [entry, is_new] = counts.try_emplace(tag);
          if (is_new) check_name(tag, rows, row);
          entry->second += static_cast<int>(!tested.has(node));
        }
        if (counts.size() > kMostTargets)
          rows.refuse(row,
                      "there are over {} different labels, which is the limit. Is this the right "
                      "--label-column?",
                      commas(kMostTargets));
      });
  Labels labels;
  const std::map numbers = number_tags(counts, labels.class_names, report);
  refuse_joined_names(labels.class_names, *source.nodes.table);
  TargetFile file(folder, numbering.ids().size(), labels.class_names.size());
  const std::vector<float> zeros(labels.class_names.size());
  std::uint64_t further_rows = 0;
  for_each_row([&](const Rows& /*rows*/, std::size_t /*row*/, NodeId node,
                   const std::vector<std::string>& tags) {
    if (file.has(node)) {
      ++further_rows;
    } else {
      file.set(node, zeros);
    }
    for (const std::string& tag : tags) {
      if (const auto found = numbers.find(tag); found != numbers.end())
        file.amend(node, found->second, 1);
    }
  });
  if (further_rows > 0) ask_about_further_rows(source, further_rows, has_lists, report);
  labels.of_node = file.finish();
  return labels;
}

}  // namespace millrace::importers
