#include "importers/writers/tags.h"

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <map>
#include <set>

#include "base/text.h"
#include "importers/nodes/id_cells.h"
#include "importers/writers/target_file.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kMostTags = 4096;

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

bool repeats_a_node(const NodeTable& nodes) {
  if (!nodes.id_column) return false;
  const std::vector<std::string>& ids = nodes.table->fields[*nodes.id_column].sample;
  return std::set(ids.begin(), ids.end()).size() < ids.size();
}

}  // namespace

std::vector<std::string> tags_in(const Cell& cell) {
  std::string text = boost::replace_all_copy(to_text(cell), "\u00A0", " ");
  if (text == "set()") return {};
  if (to_number(cell)) return {category_of(cell, '.')};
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

bool holds_tags(const TargetTable& source, const ImportOptions& options) {
  const Field& field = source.nodes.table->fields[source.columns[0]];
  if (options.task != Task::kMultilabel || source.columns.size() != 1 || field.list_width > 0)
    return false;
  const bool repeats = repeats_a_node(source.nodes);
  return std::ranges::any_of(field.sample, [&](const std::string& text) {
    const Cell cell = text_cell(text);
    return !means_none(cell, options) &&
           (!to_number(cell) || (repeats && to_integer(cell).value_or(0) > 1));
  });
}

Labels write_tags(const TargetTable& source, const Numbering& numbering,
                  const ImportOptions& options, const Path& folder, Report& report) {
  const auto for_each_row = [&](const auto& visit) {
    numbering.for_each_node(
        source.nodes, source.columns, Order::kRows,
        [&](const Rows& rows, std::span<const NodeId> nodes) {
          for (std::size_t row = 0; row < rows.count; ++row) {
            if (const Cell cell = rows.columns[0].at(row); !means_none(cell, options))
              visit(rows, row, nodes[row], tags_in(cell));
          }
        },
        /*may_repeat=*/true);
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
  const std::vector<float> zeros(numbers.size());
  std::uint64_t further_rows = 0;
  for_each_row([&](const Rows& /*rows*/, std::size_t /*row*/, NodeId node,
                   const std::vector<std::string>& tags) {
    if (file.has(node)) {
      ++further_rows;
    } else {
      file.set(node, zeros);
    }
    for (const std::string& tag : tags) file.amend(node, numbers.at(tag), 1);
  });
  if (further_rows > 0)
    report.note("labels", "a node has those of all its rows: {} after a node's first",
                counted(further_rows, "row"));
  labels.of_node = file.finish();
  return labels;
}

}  // namespace millrace::importers
