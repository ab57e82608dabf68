#include "importers/sql/sql_labels.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "importers/sql/duckdb.h"
#include "importers/sql/expression.h"
#include "importers/sql/scratch_table.h"
#include "importers/tables/parquet_table.h"
#include "importers/writers/appender.h"

namespace millrace::importers {
namespace {

/// Runs a query whose first column is the label, and makes its result the target's labels.
TablePtr select_labels(const std::string& select, const Table& source, TargetPart& target,
                       const Path& scratch, const Work& work) {
  ImportOptions& options = target.options;
  const Path out = scratch / "labels.parquet";
  work.progress->begin("computing the labels");
  if (const std::optional<std::string> fault = run_select(select, out, work)) {
    std::vector<std::string> names;
    for (std::size_t column = 0; column < std::min<std::size_t>(source.fields.size(), 30); ++column)
      names.push_back(excerpt(sql_name(source, column)));
    std::string advice =
        fmt::format("The columns of {} are {}.", source.name, fmt::join(names, ", "));
    if (fault->find("Out of Memory") != std::string::npos) advice = "Raise --memory-limit.";
    if (fault->find("GROUP BY") != std::string::npos) {
      advice = target.events ? "With from, a label is an aggregate, such as count(*) > 0."
                             : "An aggregate needs the keys from and within.";
    }
    fail(Kind::kInvalid, "DuckDB cannot compute the label {}: {}\n{}",
         excerpt(options.label_expression), *fault, advice);
  }
  TablePtr table = open_parquet_table({excerpt(options.label_expression), {out}, Format::kParquet},
                                      options.memory_limit);
  const NodeTable rows{table};
  if (options.task->labels == LabelKind::kClass) {
    if (table->fields[0].has_lists)
      fail(Kind::kInvalid, "the label {} gives lists. Pass --task multilabel.", table->name);
    target.parts.labels = LabelTable{rows, 0};
  } else {
    target.parts.labels = TargetTable{rows, {0}};
  }
  // In SQL, only NULL is no label.
  if (!options.unlabelled) options.unlabelled.emplace();
  return table;
}

/// Where each of `columns` is among `wanted`, to which they are added if they are not there.
std::vector<std::size_t> places_among(std::vector<std::size_t>& wanted,
                                      std::span<const std::size_t> columns) {
  std::vector<std::size_t> places;
  for (const std::size_t column : columns) {
    places.push_back(std::ranges::find(wanted, column) - wanted.begin());
    if (places.back() == wanted.size()) wanted.push_back(column);
  }
  return places;
}

/// Tells DuckDB which windows each event falls in, and at which times each node is active. Both are
/// runs of the examples' times, so it needs no join by range.
class EventWriter {
 public:
  EventWriter(const TargetPart& target, const TypedParts& typed, const DatasetTimes& times,
              const Windows& windows, const Path& scratch, const Work& work)
      : target_(&target),
        typed_(&typed),
        times_(&times),
        windows_(&windows),
        work_(&work),
        events_(scratch / "events.csv", {"millrace_node", "millrace_first", "millrace_end"}),
        active_(scratch / "active.csv", {"millrace_node", "millrace_first", "millrace_end"}),
        latest_(windows.active ? times.numbering(target.owner).ids().size() : 0) {}

  /// Returns the query.
  std::string write(const EventSource& source) {
    const Table& table = *target_->expression_rows.table;
    events_.add_columns(table, target_->expression_columns, typed_->part_of(source).options,
                        *work_);
    work_->progress->begin("reading the events");
    if (source.on_edges) read_edge_events(source);
    for (const std::size_t reference : source.references) read_row_events(source, reference);
    const std::uint64_t nodes = times_->numbering(target_->owner).ids().size();
    for (NodeId node = 0; node < nodes; ++node)
      add_active(node, windows_->active ? latest_[node] : Run{0, times_before(kLatestTime)});
    return fmt::format(
        "WITH events AS NOT MATERIALIZED (FROM {0}), "
        "active AS (SELECT DISTINCT millrace_node, {2} FROM {1}), "
        "labels AS (SELECT millrace_node, millrace_time, ({3}) AS millrace_label "
        "FROM (SELECT *, {2} FROM events) GROUP BY millrace_node, millrace_time), "
        "examples AS (SELECT CASE WHEN labels.millrace_time IS NULL "
        "THEN (SELECT ({3}) FROM events WHERE false) ELSE millrace_label END AS label, "
        "millrace_node, millrace_time "
        "FROM active LEFT JOIN labels USING (millrace_node, millrace_time)) "
        "FROM examples WHERE label IS NOT NULL ORDER BY millrace_time, millrace_node",
        events_.finish(), active_.finish(),
        "unnest(range(millrace_first, millrace_end)) AS millrace_time",
        target_->options.label_expression);
  }

 private:
  /// Places among the examples' times.
  struct Run {
    std::uint32_t first = 0;
    std::uint32_t end = 0;
  };

  std::uint32_t times_before(Integer time) const {
    const std::vector<Time>& times = windows_->times;
    return std::lower_bound(times.begin(), times.end(), time) - times.begin();
  }

  void add_active(NodeId node, Run run) {
    if (const std::span starts = times_->of_type(target_->owner); !starts.empty())
      run.first = std::max(run.first, times_before(starts[node]));
    if (run.first < run.end) active_.add_row({node, run.first, run.end});
  }

  void add_event(NodeId node, Time time, const Rows& rows, std::span<const std::size_t> places,
                 std::size_t row) {
    const Run windows{times_before(Integer{time} - windows_->within), times_before(time)};
    if (windows.first < windows.end)
      events_.add_row({node, windows.first, windows.end}, rows, places, row);
    if (!windows_->active) return;
    const Run run{windows.end, times_before(Integer{time} + *windows_->active)};
    Run& latest = latest_[node];
    if (run.first <= latest.end && latest.first <= run.end) {
      latest = {std::min(latest.first, run.first), std::max(latest.end, run.end)};
    } else {
      add_active(node, std::exchange(latest, run));
    }
  }

  void read_row_events(const EventSource& source, std::size_t place) {
    const RelationPart& reference = typed_->relations[place];
    std::vector wanted{reference.parts.edges.dst};
    const std::vector places = places_among(wanted, target_->expression_columns);
    const std::span times = times_->of_type(source.place);
    Numbering& owners = times_->numbering(target_->owner);
    times_->numbering(source.place)
        .for_each_node(target_->expression_rows, wanted, Order::kRows,
                       [&](const Rows& rows, std::span<const NodeId> events) {
                         Rows filled;
                         const std::vector kept =
                             owners.keep_filled(rows, reference.options.missing, filled);
                         std::vector<NodeId> nodes(kept.size());
                         owners.find_ends(filled, 0, {}, nodes);
                         for (std::size_t i = 0; i < kept.size(); ++i)
                           add_event(nodes[i], times[events[kept[i]]], rows, places, kept[i]);
                       });
  }

  void read_edge_events(const EventSource& source) {
    const RelationPart& relation = typed_->relations[source.place];
    const EdgeSource& edges = relation.parts.edges;
    std::vector wanted{edges.src, edges.dst};
    const std::vector places = places_among(wanted, target_->expression_columns);
    const EdgeTimes edge_times = times_->of_relation(source.place);
    edges.table->scan(wanted, Order::kRows, *work_, [&](const Rows& rows) {
      std::vector<NodeId> src(rows.count);
      std::vector<NodeId> dst(rows.count);
      times_->numbering(relation.source).find_ends(rows, 0, edges.rows_from, src);
      times_->numbering(relation.target).find_ends(rows, 1, edges.rows_from, dst);
      const std::vector times = edge_times.of({.src = src, .dst = dst, .first_row = rows.first});
      for (std::size_t row = 0; row < rows.count; ++row) {
        if (source.by_source) add_event(src[row], times[row], rows, places, row);
        if (source.by_target && !(source.by_source && src[row] == dst[row]))
          add_event(dst[row], times[row], rows, places, row);
      }
    });
  }

  const TargetPart* target_;
  const TypedParts* typed_;
  const DatasetTimes* times_;
  const Windows* windows_;
  const Work* work_;
  ScratchTable events_;
  ScratchTable active_;
  std::vector<Run> latest_;  ///< For each node, the times at which it is active, not yet written.
};

}  // namespace

void compute_row_labels(TargetPart& target, const TypedPart& owner, const Numbering& numbering,
                        const Path& scratch, const Work& work) {
  const Table& table = *target.expression_rows.table;
  ScratchTable rows_file(scratch / "rows.csv", {"millrace_node"});
  rows_file.add_columns(table, target.expression_columns, owner.options, work);
  std::vector<std::size_t> wanted;
  const std::vector places = places_among(wanted, target.expression_columns);
  work.progress->begin("reading the labels' columns");
  numbering.for_each_node(target.expression_rows, wanted, Order::kRows,
                          [&](const Rows& rows, std::span<const NodeId> nodes) {
                            for (std::size_t row = 0; row < rows.count; ++row)
                              rows_file.add_row({nodes[row]}, rows, places, row);
                          });
  std::string select =
      fmt::format("SELECT ({}) AS label{} FROM {}", target.options.label_expression,
                  target.on_edges ? "" : ", millrace_node", rows_file.finish());
  // Edges are in their order already, and a node may have no row.
  if (!target.on_edges) {
    select = fmt::format(
        "SELECT label FROM range({}) AS nodes(millrace_node) LEFT JOIN ({}) USING (millrace_node) "
        "ORDER BY millrace_node",
        numbering.ids().size(), select);
  }
  if (select_labels(select, table, target, scratch, work)->estimated_rows == numbering.ids().size())
    return;
  fail(Kind::kInvalid,
       "the label {} does not give one value for each row. An aggregate needs the keys from and "
       "within.",
       excerpt(target.options.label_expression));
}

std::uint64_t compute_window_labels(TargetPart& target, const TypedParts& typed,
                                    const DatasetTimes& times, const Windows& windows,
                                    const Path& scratch, const Path& folder, const Work& work) {
  const std::string select = EventWriter(target, typed, times, windows, scratch, work)
                                 .write(target.events.value_or(EventSource()));
  const TablePtr table =
      select_labels(select, *target.expression_rows.table, target, scratch, work);
  if (table->estimated_rows == 0 || table->estimated_rows > kMaxNodes) {
    fail(Kind::kInvalid,
         "these rules give {}, and a target has from 1 to {}. {} Change active, every or label.",
         counted(table->estimated_rows, "example"), commas(kMaxNodes), windows.text);
  }
  Appender<Time> time_file(folder / arrays::kRowTimes.file);
  Appender<NodeId> node_file(folder / arrays::kExampleRows.file);
  table->scan(std::array<std::size_t, 2>{1, 2}, Order::kRows, work, [&](const Rows& rows) {
    for (std::size_t row = 0; row < rows.count; ++row) {
      node_file.add(rows.columns[0].integers.at(row));
      time_file.add(windows.times.at(rows.columns[1].integers.at(row)));
    }
  });
  time_file.finish();
  return node_file.finish();
}

}  // namespace millrace::importers
