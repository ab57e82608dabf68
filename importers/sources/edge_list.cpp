#include "importers/sources/edge_list.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <sstream>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/sources/id_column.h"
#include "importers/sources/sql_expression.h"
#include "importers/sources/time_columns.h"

namespace millrace::importers {
namespace {

/// Returns whether they are KONECT's, whose columns are source, target, weight and time.
bool heed_comments(EdgeSource& edges, const ImportOptions& options) {
  const Table& table = *edges.table;
  bool konect = false;
  for (const std::string& comment : table.comments) {
    std::istringstream words(boost::to_lower_copy(
        comment.substr(std::min(comment.find_first_not_of("#% \t"), comment.size()))));
    std::string first;
    std::string second;
    words >> first >> second;
    const bool konect_style = comment.starts_with('%') && &comment == table.comments.data();
    if (konect_style && first == "bip" && !options.has_two_types()) {
      fail(Kind::kInvalid,
           "{} is a bipartite graph (\"% bip\") that numbers each side from 1, so its two columns "
           "share no ids. Name the two sides, as in --src-type user --dst-type item.",
           table.name);
    }
    konect |= konect_style && (first == "sym" || first == "asym" || first == "bip");
    edges.states_direction |= konect || (first == "directed" && second.starts_with("graph"));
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

/// By Gephi's column "Type", or Cytoscape's "directed".
std::optional<bool> says_undirected(const Field& field, const Cell& cell) {
  if (simplified(field.name) == "directed") {
    const std::optional<double> flag = to_number(cell);
    return flag ? std::optional(*flag == 0) : std::nullopt;
  }
  const std::string name = simplified(field.name);
  if (name != "type" && name != "edgetype" && name != "direction") return std::nullopt;
  const std::string word = simplified(to_text(cell));
  if (word != "directed" && word != "undirected" && word != "mutual") return std::nullopt;
  return word != "directed";
}

std::string_view first_filled(const Field& field) {
  const auto found = std::ranges::find_if_not(field.sample, &std::string::empty);
  return found == field.sample.end() ? std::string_view() : *found;
}

void heed_direction_column(EdgeSource& edges) {
  const Table& table = *edges.table;
  for (std::size_t column = 0; column < table.fields.size(); ++column) {
    const Field& field = table.fields[column];
    if (column == edges.src || column == edges.dst || first_filled(field).empty()) continue;
    const std::optional<bool> undirected = says_undirected(field, first_filled(field));
    if (!undirected) continue;
    edges.direction = column;
    edges.states_direction = true;
    edges.undirected_because = *undirected ? "its column " + table.title(column) : "";
    return;
  }
}

/// apoc.export.csv puts a Neo4j graph's nodes and relationships in one table.
void refuse_nodes_among_edges(const Table& table) {
  for (const char* const name : {"_id", "_labels", "_start", "_end"}) {
    if (std::ranges::count(table.fields, name, &Field::name) == 0) return;
  }
  fail(Kind::kInvalid,
       "{} holds both nodes and relationships, as Neo4j's APOC exports them. Part them in Python, "
       "and import edges.csv with --features nodes.csv:\n"
       "t = pandas.read_csv(FILE, dtype=str); e = t._start.notna(); "
       "t[e][[\"_start\", \"_end\"]].to_csv(\"edges.csv\", index=False); "
       "t[~e].dropna(axis=1, how=\"all\").to_csv(\"nodes.csv\", index=False)",
       table.name);
}

/// Whole seconds or milliseconds from 1990 to 2100.
bool holds_unix_times(const Field& field) {
  return !field.sample.empty() && std::ranges::all_of(field.sample, [](const std::string& cell) {
    const double time = to_number(cell).value_or(0);
    const double seconds = time > 1e11 ? time / 1000 : time;
    return seconds > 6.3e8 && seconds < 4.1e9;
  });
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

/// Three nameless columns are source, target and weight, unless they look like something else. A
/// fourth may be a time, as in MovieLens and SNAP.
void check_nameless(const Table& table, std::span<const std::size_t> columns, bool konect) {
  constexpr std::size_t kFewestToCount = 10;
  if (columns.size() <= 2 || konect) return;
  if (columns.size() > 4 || (columns.size() == 4 && !holds_unix_times(table.fields[columns[3]])))
    refuse_to_choose(table, "");
  const Field& first = table.fields[columns[0]];
  const Field& third = table.fields[columns[2]];
  if (is_mostly_text(third)) refuse_to_choose(table, ", and the third is no weight");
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

void note_columns(const EdgeSource& edges, std::span<const std::size_t> times,
                  const ImportOptions& options, Report& report) {
  const Table& table = *edges.table;
  std::vector<std::size_t> rest = live_columns(table);
  std::erase_if(rest, [&](std::size_t column) {
    return column == edges.src || column == edges.dst || column == edges.weight ||
           column == edges.direction || std::ranges::count(times, column) > 0;
  });
  if (!options.src_type.empty()) rest.clear();  // They may be features.
  const auto looks_like_times = [&](std::size_t column) {
    return holds_instants(table.fields[column], /*ticks=*/false) ||
           is_named_like_time(table.fields[column]);
  };
  const auto unused_times = std::ranges::find_if(rest, looks_like_times);

  report.note("edges", "{}: {}", table.name, table.description);
  report.note("edges", "from {} to {}{}{}", table.title(edges.src), table.title(edges.dst),
              edges.weight ? ", weighted by " + table.title(*edges.weight) : "",
              rest.empty() ? "" : "; not used: " + list_columns(table, rest));
  if (!edges.has_times && options.time.columns.empty() && unused_times != rest.end())
    report.warn(
        "{} of {} may hold times, and is not read. Without times a model can read the future. "
        "Pass --time-column {}, or --time-column none.",
        table.title(*unused_times), table.name, table.flag_value(*unused_times));
}

std::vector<std::size_t> columns_for_ends(const Table& table) {
  std::vector<std::size_t> candidates = live_columns(table);
  for (std::size_t column = 0; candidates.size() < 2 && column < table.fields.size(); ++column) {
    if (table.fields[column].is_partition) candidates.push_back(column);
  }
  if (candidates.size() < 2) {
    fail(Kind::kInvalid,
         "{} has one column, where an edge needs two{}.\nIf its fields are not separated by "
         "spaces, tabs, commas, semicolons or bars, pass --separator.",
         table.name,
         table.fields[0].sample.empty()
             ? ""
             : ": its first row is " + excerpt(table.fields[0].sample[0]));
  }
  return candidates;
}

void refuse_times_as_weights(const Table& table, std::size_t column) {
  if (!holds_unix_times(table.fields[column])) return;
  fail(Kind::kInvalid,
       "{0} of {1} could hold weights or Unix times. Pass --time-column {2} if they are times, "
       "--weight-column {2} if they are weights, or --weight-column none to leave them out.",
       table.title(column), table.name, table.flag_value(column));
}

/// Gives an end that has no column the one that is named for its type, as "user_id" is for "users".
void name_ends(const Table& table, const ImportOptions& options, std::vector<std::size_t> columns,
               std::optional<std::size_t>& src, std::optional<std::size_t>& dst) {
  for (const auto& [end, type] : {std::pair(&src, options.src_type), {&dst, options.dst_type}}) {
    const std::string kind = kind_named(type);
    const auto kind_of = [&](std::size_t column) { return kind_named(table.fields[column].name); };
    if (*end || kind.empty() || std::ranges::count(columns, kind, kind_of) != 1) continue;
    *end = *std::ranges::find(columns, kind, kind_of);
    std::erase(columns, *end);
  }
}

/// Of too many columns for the ends, leaves out those that evidently are none.
void narrow_ends(const Table& table, const ImportOptions& options, std::size_t wanted,
                 std::vector<std::size_t>& columns) {
  const auto name = [&](std::size_t column) { return table.fields[column].name; };
  if (columns.size() > wanted)
    std::erase_if(columns, [&](std::size_t column) { return is_index(table, column); });
  if (columns.size() <= wanted || !table.has_names()) return;
  const bool typed = options.edge_features || !options.src_type.empty();
  if (typed) {
    std::vector others = options.edge_features.value_or(std::vector<std::string>());
    others.insert(others.end(), {options.id_column, options.label_column, options.split_column});
    std::erase_if(columns,
                  [&](std::size_t column) { return std::ranges::count(others, name(column)) > 0; });
  }
  std::vector ids = columns;
  std::erase_if(ids, [&](std::size_t column) { return !ends_in_id(name(column)); });
  if (ids.empty())
    std::ranges::copy_if(columns, std::back_inserter(ids),
                         [&](std::size_t column) { return names_usual_end(name(column)); });
  if (wanted == 2 && ids.size() == 2 && name_two_kinds(name(ids[0]), name(ids[1]))) columns = ids;
}

/// Whether the flags take labels from this column of a table without a header.
bool holds_labels(const Table& table, std::size_t column, const ImportOptions& options) {
  return std::ranges::count(columns_named(options.label_expression, table), column) > 0 ||
         (options.label_column == fmt::to_string(column + 1) && options.time.is_given() &&
          options.features.empty() && options.labels.empty());
}

/// Of only two columns, neither is a time by its name.
std::vector<std::size_t> edge_time_columns(
    const Table& table, const ImportOptions& options,
    std::initializer_list<std::optional<std::size_t>> flagged_columns) {
  if (table.fields.size() <= 2 && !options.time.is_given()) return {};
  std::vector<std::size_t> taken;
  for (const std::optional<std::size_t> column : flagged_columns) {
    if (column) taken.push_back(*column);
  }
  return time_columns(table, options, taken);
}

/// `ordered` if the format fixes the order of the columns.
EdgeSource choose_columns(EdgeSource edges, bool ordered, const ImportOptions& options,
                          Report& report) {
  const Table& table = *edges.table;
  std::vector<std::size_t> candidates = columns_for_ends(table);
  auto src = flagged(table, options.src_column, "--src-column");
  auto dst = flagged(table, options.dst_column, "--dst-column");
  const bool weight_flagged = !options.weight_column.empty();
  if (!is_none(options.weight_column))
    edges.weight = flagged(table, options.weight_column, "--weight-column");
  const bool by_order = !table.has_names() && !src && !dst && !edges.weight;
  const std::vector times = edge_time_columns(table, options, {src, dst, edges.weight});
  edges.has_times = !times.empty();
  std::erase_if(candidates,
                [&](std::size_t column) { return std::ranges::count(times, column) > 0; });
  if (by_order) check_nameless(table, candidates, ordered);

  const auto by_name = [&](Meaning meaning, std::string_view flag) {
    const auto column = column_meaning(table, meaning, flag);
    return column == src || column == dst || column == edges.weight ? std::nullopt : column;
  };
  if (!src) src = by_name(Meaning::kSource, "--src-column");
  if (!dst) dst = by_name(Meaning::kTarget, "--dst-column");
  if (!weight_flagged) edges.weight = by_name(Meaning::kWeight, "--weight-column");
  const auto is_chosen = [&](std::size_t column) {
    return column == src || column == dst || column == edges.weight;
  };
  std::erase_if(candidates, is_chosen);
  if (options.has_two_types()) name_ends(table, options, candidates, src, dst);
  std::erase_if(candidates, is_chosen);
  const std::size_t unchosen =
      std::ranges::count(std::array{src.has_value(), dst.has_value()}, false);
  narrow_ends(table, options, unchosen, candidates);
  if (candidates.size() < unchosen || (!by_order && unchosen > 0 && candidates.size() > unchosen))
    refuse_to_choose(table, "");
  std::size_t next = 0;
  edges.src = src ? *src : candidates[next++];
  edges.dst = dst ? *dst : candidates[next++];
  if (!table.has_names() && !weight_flagged && std::max(edges.src, edges.dst) < 2 &&
      next < candidates.size() && (ordered || by_order || candidates.size() == next + 1) &&
      !is_mostly_text(table.fields[candidates[next]]) &&
      !holds_labels(table, candidates[next], options)) {
    edges.weight = candidates[next];
    if (!ordered) refuse_times_as_weights(table, candidates[next]);
  }
  if (edges.src == edges.dst || edges.src == edges.weight || edges.dst == edges.weight) {
    fail(Kind::kInvalid,
         "--src-column, --dst-column and --weight-column must be different columns of {}.",
         table.name);
  }
  if (!options.undirected) heed_direction_column(edges);
  note_columns(edges, times, options, report);
  return edges;
}

}  // namespace

EdgeSource ordered_edges(TablePtr table, const ImportOptions& options, Report& report) {
  return choose_columns({.table = std::move(table)}, true, options, report);
}

EdgeSource listed_edges(TablePtr table, const ImportOptions& options, Report& report) {
  refuse_nodes_among_edges(*table);
  EdgeSource edges{.table = std::move(table)};
  const bool konect = heed_comments(edges, options);
  return choose_columns(std::move(edges), konect, options, report);
}

void refuse_doubtful_start(const EdgeSource& edges) {
  const Table& table = *edges.table;
  if (!table.may_have_header) return;
  // pandas is seldom told to write spaces. There, ids that go on from 0 and 1 show an edge.
  const auto has_low_id = [&](std::size_t column) {
    return std::ranges::any_of(
        std::span(table.fields[column].sample).subspan(1),
        [](const std::string& cell) { return to_integer(cell).value_or(3) < 3; });
  };
  if (table.separator == " " && (has_low_id(edges.src) || has_low_id(edges.dst))) return;
  fail(Kind::kInvalid,
       "{} starts with 0 and 1, which could be an edge or the header that pandas gives unnamed "
       "columns. Pass --header no if it is an edge, or --header yes.",
       table.name);
}

void refuse_line_of_counts(const EdgeSource& edges, std::uint64_t rows) {
  const Table& table = *edges.table;
  if (table.separator.empty() || edges.rows_from || table.has_names() || rows < 3) return;
  const auto first = [&](std::size_t column) {
    return to_integer(table.fields[column].sample.at(0)).value_or(-1);
  };
  Integer largest = 0;
  for (const std::size_t column : {edges.src, edges.dst}) {
    for (const std::string& cell : std::span(table.fields[column].sample).subspan(1))
      largest = std::max(largest, to_integer(cell).value_or(0));
  }
  // "nodes edges" in either order, or "rows columns entries". An edge may be listed both ways.
  const Integer others = rows - 1;
  const auto counts_edges = [&](Integer number) {
    return number == others || 2 * number == others;
  };
  const auto [fewer, more] = std::minmax({first(edges.src), first(edges.dst)});
  const bool matches = (counts_edges(first(edges.dst)) && first(edges.src) >= largest) ||
                       (first(edges.src) == others && first(edges.dst) >= largest) ||
                       (table.fields.size() == 3 && counts_edges(first(2)) && more >= largest);
  // In a file that is cut short, they still lie above the ids.
  if (largest == 0 || (!matches && (fewer < largest || more <= largest + 1))) return;
  fail(Kind::kInvalid,
       "the first row of {} could be an edge, or the numbers of nodes and edges. Pass --header yes "
       "if it gives those numbers, or --header no.",
       table.name);
}

void require_one_direction(const EdgeSource& edges, const Rows& rows, std::size_t column) {
  const Field& field = edges.table->fields[edges.direction.value_or(0)];
  const bool undirected = !edges.undirected_because.empty();
  const std::string_view usual = first_filled(field);
  for (std::size_t row = 0; row < rows.count; ++row) {
    const Cell cell = rows.columns[column].at(row);
    if (cell == Cell(usual) || says_undirected(field, cell).value_or(false) == undirected) continue;
    rows.refuse(row,
                "{} is {} here and {} in another row, and a graph is one or the other. Pass "
                "--undirected to add every edge's reverse, or --directed to add none.",
                excerpt(field.name), excerpt(to_text(cell)), excerpt(usual));
  }
}

}  // namespace millrace::importers
