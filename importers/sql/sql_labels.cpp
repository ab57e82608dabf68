#include "importers/sql/sql_labels.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>

#include "base/arithmetic.h"
#include "base/text.h"
#include "importers/sources/sql_expression.h"
#include "importers/sql/duckdb.h"
#include "importers/sql/scratch_table.h"
#include "importers/tables/parquet_table.h"
#include "importers/writers/appender.h"

namespace millrace::importers {
namespace {

/// Runs a query over the columns of the target's expression.
void compute(const std::string& select, const TargetPart& target, const Path& out,
             const Work& work) {
  const std::optional<std::string> fault = run_select(select, out, work);
  if (!fault) return;
  const Table& source = *target.expression_rows.table;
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
       excerpt(target.options.label_expression), *fault, advice);
}

TablePtr open_results(std::vector<Path> files, const ImportOptions& options) {
  return open_parquet_table({excerpt(options.label_expression), std::move(files), Format::kParquet},
                            options.memory_limit);
}

/// Makes the table's first column the target's labels.
void take_as_labels(const TablePtr& table, TargetPart& target) {
  ImportOptions& options = target.options;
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

/// Places among the examples' times.
struct TimeRun {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  TimeRun within(TimeRun other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
};

/// Computes the examples at some consecutive times, in one pass over the events. It tells DuckDB
/// which windows each event falls in and which nodes are active, so no query joins by range. Each
/// query gets few enough times to fit in the memory.
class WindowPass {
 public:
  /// `columns` has those of the expression.
  WindowPass(const TargetPart& target, const TypedParts& typed, const DatasetTimes& times,
             const Windows& windows, TimeRun run, const ScratchTable& columns, Path scratch,
             const Work& work)
      : target_(&target),
        typed_(&typed),
        times_(&times),
        windows_(&windows),
        work_(&work),
        scratch_(std::move(scratch)),
        run_(run),
        nodes_(times.numbering(target.owner).ids().size()),
        words_(ceil_div(run.end - run.first, 64)),
        active_(windows.active ? nodes_ * words_ : 0) {
    constexpr std::uint64_t kBytesAnExample = 400;
    constexpr std::uint64_t kMostQueries = 64;
    step_ = std::max(ceil_div(run.end - run.first, kMostQueries),
                     work.memory / kBytesAnExample / nodes_);
    for (std::uint64_t first = run.first; first < run.end; first += step_) {
      events_
          .emplace_back(scratch_ / fmt::format("events-{}.csv", first),
                        std::vector<std::string>{"millrace_node", "millrace_first", "millrace_end"})
          .copy_columns(columns);
    }
  }

  /// Adds the files of results that have any rows.
  void compute_into(std::vector<Path>& results, const EventSource& source) {
    work_->progress->begin("reading the events");
    if (source.on_edges) read_edge_events(source);
    for (const std::size_t reference : source.references) read_row_events(source, reference);
    work_->progress->begin("computing the labels", events_.size());
    for (std::uint64_t first = run_.first; !events_.empty(); first += step_, events_.pop_front()) {
      ScratchTable active(scratch_ / "active.csv", {"millrace_node", "millrace_time"});
      list_active(run_.within({first, first + step_}), active);
      const Path out = scratch_ / fmt::format("labels-{}.parquet", first);
      compute(
          fmt::format(
              "WITH events AS NOT MATERIALIZED (FROM {0}), "
              "labels AS (SELECT millrace_node, millrace_time, ({2}) AS millrace_label FROM ("
              "SELECT *, unnest(range(millrace_first, millrace_end)) AS millrace_time FROM events"
              ") GROUP BY millrace_node, millrace_time), "
              "examples AS (SELECT CASE WHEN labels.millrace_time IS NULL "
              "THEN (SELECT ({2}) FROM events WHERE false) ELSE millrace_label END AS label, "
              "millrace_node, millrace_time "
              "FROM {1} LEFT JOIN labels USING (millrace_node, millrace_time)) "
              "FROM examples WHERE label IS NOT NULL ORDER BY millrace_time, millrace_node",
              events_.front().finish(), active.finish(), target_->options.label_expression),
          *target_, out, *work_);
      if (open_results({out}, target_->options)->estimated_rows > 0) results.push_back(out);
      work_->progress->advance(1);
    }
  }

 private:
  std::uint64_t times_before(Integer time) const {
    const std::vector<Time>& times = windows_->times;
    return std::ranges::lower_bound(times, time, std::less()) - times.begin();
  }

  void list_active(TimeRun some, ScratchTable& out) const {
    const std::span starts = times_->of_type(target_->owner);
    for (std::uint64_t node = 0; node < nodes_; ++node) {
      for (std::uint64_t time = some.first; time < some.end; ++time) {
        const std::uint64_t bit = time - run_.first;
        if ((active_.empty() || (active_[node * words_ + bit / 64] >> bit % 64 & 1) != 0) &&
            (starts.empty() || starts[node] <= windows_->times[time]))
          out.add_row({node, time});
      }
    }
  }

  void add_event(NodeId node, Time time, const Rows& rows, std::span<const std::size_t> places,
                 std::size_t row) {
    const std::uint64_t after = times_before(time);
    for (TimeRun rest = run_.within({times_before(Integer{time} - windows_->within), after});
         rest.first < rest.end;) {
      const std::uint64_t query = (rest.first - run_.first) / step_;
      const std::uint64_t end = std::min(rest.end, run_.first + (query + 1) * step_);
      events_[query].add_row({node, std::exchange(rest.first, end), end}, rows, places, row);
    }
    if (!windows_->active) return;
    const TimeRun active = run_.within({after, times_before(Integer{time} + *windows_->active)});
    for (std::uint64_t bit = active.first - run_.first; run_.first + bit < active.end;) {
      const std::uint64_t count = std::min(active.end - run_.first - bit, 64 - bit % 64);
      active_[node * words_ + bit / 64] |= UINT64_MAX >> (64 - count) << bit % 64;
      bit += count;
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
        if (source.by_target && (!source.by_source || src[row] != dst[row]))
          add_event(dst[row], times[row], rows, places, row);
      }
    });
  }

  const TargetPart* target_;
  const TypedParts* typed_;
  const DatasetTimes* times_;
  const Windows* windows_;
  const Work* work_;
  Path scratch_;
  TimeRun run_;
  std::uint64_t nodes_;
  std::uint64_t words_;
  std::vector<std::uint64_t> active_;  ///< That many words for each node, with a bit for each time.
  std::uint64_t step_ = 0;             ///< The times of one query.
  std::deque<ScratchTable> events_;    ///< One for each query.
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
  work.progress->begin("computing the labels");
  compute(select, target, scratch / "labels.parquet", work);
  const TablePtr labels = open_results({scratch / "labels.parquet"}, target.options);
  take_as_labels(labels, target);
  if (labels->estimated_rows == numbering.ids().size()) return;
  fail(Kind::kInvalid,
       "the label {} does not give one value for each row. An aggregate needs the keys from and "
       "within.",
       excerpt(target.options.label_expression));
}

std::uint64_t compute_window_labels(TargetPart& target, const TypedParts& typed,
                                    const DatasetTimes& times, const Windows& windows,
                                    const Path& scratch, const Path& folder, const Work& work) {
  const EventSource source = target.events.value_or(EventSource());
  ScratchTable columns(scratch / "columns.csv", {});
  columns.add_columns(*target.expression_rows.table, target.expression_columns,
                      typed.part_of(source).options, work);
  // A quarter of the memory holds a bit for each node and time of a pass.
  const std::uint64_t nodes = times.numbering(target.owner).ids().size();
  const std::uint64_t step = 64 * std::max<std::uint64_t>(work.memory / 4 / 8 / nodes, 1);
  std::vector<Path> results;
  for (std::uint64_t first = 0; first < windows.times.size(); first += step) {
    const TimeRun run{first, std::min<std::uint64_t>(first + step, windows.times.size())};
    WindowPass(target, typed, times, windows, run, columns, scratch, work)
        .compute_into(results, source);
  }
  if (results.empty())
    fail(Kind::kInvalid, "these rules give no example. {} Change active, every or label.",
         windows.text);
  const TablePtr table = open_results(std::move(results), target.options);
  take_as_labels(table, target);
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
