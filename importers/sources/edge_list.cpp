#include "importers/sources/edge_list.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <sstream>

#include "base/text.h"
#include "importers/sources/columns.h"

namespace millrace::importers {
namespace {

/// Returns whether they are KONECT's, whose columns are source, target, weight and time.
bool heed_comments(EdgeSource& edges) {
  const Table& table = *edges.table;
  bool konect = false;
  for (const std::string& comment : table.comments) {
    std::istringstream words(boost::to_lower_copy(
        comment.substr(std::min(comment.find_first_not_of("#% \t"), comment.size()))));
    std::string first;
    std::string second;
    words >> first >> second;
    const bool konect_style = comment.starts_with('%') && &comment == table.comments.data();
    if (konect_style && first == "bip") {
      fail(Kind::kInvalid,
           "{} is a bipartite graph (\"% bip\") that numbers each side from 1, so its two columns "
           "share no ids, and Millrace has no node types. Give each side its own ids, and remove "
           "that line.",
           table.name);
    }
    konect |= konect_style && (first == "sym" || first == "asym");
    if ((konect_style && first == "sym") ||
        (first == "undirected" && second.starts_with("graph"))) {
      edges.undirected_because = "its comment " + excerpt(comment);
    }
    std::string third;
    if (std::uint64_t count = 0;
        first == "nodes:" && words >> third >> count && third == "edges:") {
      edges.count = Stated{count, "its comment says"};
      edges.count_binds = false;
    }
  }
  return konect;
}

[[noreturn]] void refuse_to_choose(const Table& table, std::string_view why) {
  const std::vector<std::size_t> live = live_columns(table);
  fail(Kind::kInvalid,
       "{} is {}. It has {}{}.\nSay which hold the ends of an edge, with --src-column and "
       "--dst-column (a name, or a number from 1).",
       table.name, table.description,
       table.has_names() ? "the columns " + list_columns(table, live)
                         : counted(live.size(), "column"),
       why);
}

/// As the numbers of a table's rows do, even once some have been filtered out.
bool rises(const Field& field) {
  Integer last = -1;
  return std::ranges::all_of(field.sample, [&](const std::string& cell) {
    const Integer before = std::exchange(last, to_integer(cell).value_or(-1));
    return last > before;
  });
}

/// Three nameless columns are source, target and weight, unless they look like something else.
void check_nameless(const Table& table, std::span<const std::size_t> columns, bool konect) {
  constexpr std::size_t kFewestToCount = 10;
  if (columns.size() == 2 || konect) return;
  if (columns.size() > 3) refuse_to_choose(table, "");
  const Field& first = table.fields[columns[0]];
  const Field& third = table.fields[columns[2]];
  // NetworkX writes {} for an edge without attributes.
  if (is_mostly_text(third) && third.sample[0] != "{}")
    refuse_to_choose(table, ", and the third is no weight");
  const auto is_whole = [](const std::string& cell) {
    return cell.find_first_not_of("0123456789") == std::string::npos;
  };
  if (first.sample.size() >= kFewestToCount && rises(first) &&
      std::ranges::all_of(third.sample, is_whole)) {
    refuse_to_choose(table, ", and the first may only number the rows");
  }
}

std::optional<std::size_t> flagged(const Table& table, const std::string& given,
                                   std::string_view flag) {
  if (given.empty()) return std::nullopt;
  return find_column(table, given, flag);
}

void note_columns(const EdgeSource& edges, Report& report) {
  const Table& table = *edges.table;
  std::vector<std::size_t> rest = live_columns(table);
  std::erase_if(rest, [&](std::size_t column) {
    return column == edges.src || column == edges.dst || column == edges.weight;
  });

  report.note("edges", "{}: {}", table.name, table.description);
  report.note("edges", "from {} to {}{}{}", table.title(edges.src), table.title(edges.dst),
              edges.weight ? ", weighted by " + table.title(*edges.weight) : "",
              rest.empty() ? "" : "; not used: " + list_columns(table, rest));
}

/// `ordered` if the format fixes the order of the columns.
EdgeSource choose_columns(EdgeSource edges, bool ordered, const ImportOptions& options,
                          Report& report) {
  const Table& table = *edges.table;
  std::vector<std::size_t> candidates = live_columns(table);
  if (candidates.size() < 2) {
    fail(Kind::kInvalid,
         "{} has one column, where an edge needs two{}.\nIf its fields are not separated by "
         "spaces, tabs, commas, semicolons or bars, pass --separator.",
         table.name,
         table.fields[0].sample.empty()
             ? ""
             : ": its first row is " + excerpt(table.fields[0].sample[0]));
  }
  auto src = flagged(table, options.src_column, "--src-column");
  auto dst = flagged(table, options.dst_column, "--dst-column");
  const bool weight_flagged = !options.weight_column.empty();
  if (!is_none(options.weight_column))
    edges.weight = flagged(table, options.weight_column, "--weight-column");
  const bool by_order = !table.has_names() && !src && !dst && !edges.weight;
  if (by_order) check_nameless(table, candidates, ordered);

  const auto by_name = [&](Meaning meaning, std::string_view flag) {
    const auto column = column_meaning(table, meaning, flag);
    return column == src || column == dst || column == edges.weight ? std::nullopt : column;
  };
  if (!src) src = by_name(Meaning::kSource, "--src-column");
  if (!dst) dst = by_name(Meaning::kTarget, "--dst-column");
  if (!weight_flagged) edges.weight = by_name(Meaning::kWeight, "--weight-column");
  std::erase_if(candidates, [&](std::size_t column) {
    return column == src || column == dst || column == edges.weight;
  });
  const std::size_t unchosen =
      std::ranges::count(std::array{src.has_value(), dst.has_value()}, false);
  if (candidates.size() > unchosen)
    std::erase_if(candidates, [&](std::size_t column) { return is_index(table, column); });
  if (candidates.size() < unchosen || (!by_order && unchosen > 0 && candidates.size() > unchosen))
    refuse_to_choose(table, "");
  std::size_t next = 0;
  edges.src = src ? *src : candidates[next++];
  edges.dst = dst ? *dst : candidates[next++];
  if (!table.has_names() && !weight_flagged && std::max(edges.src, edges.dst) < 2 &&
      next < candidates.size() && (ordered || candidates.size() == next + 1) &&
      !is_mostly_text(table.fields[candidates[next]])) {
    edges.weight = candidates[next];
  }
  if (edges.src == edges.dst || edges.src == edges.weight || edges.dst == edges.weight) {
    fail(Kind::kInvalid,
         "--src-column, --dst-column and --weight-column must be different columns of {}.",
         table.name);
  }
  note_columns(edges, report);
  return edges;
}

}  // namespace

EdgeSource ordered_edges(TablePtr table, const ImportOptions& options, Report& report) {
  return choose_columns({.table = std::move(table)}, true, options, report);
}

EdgeSource listed_edges(TablePtr table, const ImportOptions& options, Report& report) {
  EdgeSource edges{.table = std::move(table)};

  const bool konect = heed_comments(edges);
  return choose_columns(std::move(edges), konect, options, report);
}

}  // namespace millrace::importers
