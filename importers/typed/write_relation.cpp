#include "importers/typed/write_relation.h"

#include <atomic>
#include "base/text.h"
#include "importers/writers/graph.h"
#include "importers/writers/held_out_edges.h"
#include "importers/writers/manifest.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

class RelationWriter {
 public:
  RelationWriter(RelationPart& relation, Numbering& sources, Numbering& targets,
                 const std::optional<EdgeTimes>& times, const Work& work)
      : relation_(&relation),
        ends_{&sources, &targets},
        times_(times.value_or(EdgeTimes())),
        in_timed_dataset_(times.has_value()),
        work_(&work) {}

  TimeRange range() const { return range_; }

  std::uint64_t write_forward(const Path& folder, const std::optional<Path>& table) {
    std::optional<OutputFile> sources;
    std::optional<OutputFile> targets;
    std::optional<OutputFile> times;
    std::mutex mutex;
    if (table) {
      if (times_.any()) times.emplace(*table / arrays::kRowTimes.file);
      sources.emplace(*table / arrays::kEdgeSources.file);
      targets.emplace(*table / arrays::kEdgeTargets.file);
    }
    Report& report = relation_->report;
    std::atomic<std::uint64_t> early = 0;
    const std::uint64_t stored = write(folder, /*reversed=*/false, report, [&](const Edges& edges) {
      TimeRange range;
      for (const Time time : edges.times) range.add(time);
      if (const std::scoped_lock lock(mutex); !range.empty()) range_.add(range);
      early += count_early(edges);
      if (!sources || !targets) return;
      if (edges.first_row + edges.src.size() > kMaxNodes) {
        fail(Kind::kInvalid, "edges that have features, ids or labels are limited to {}.",
             commas(kMaxNodes));
      }
      sources->write(edges.first_row, edges.src);
      targets->write(edges.first_row, edges.dst);
      if (times) times->write(edges.first_row, edges.times);
    });
    if (!relation_->referrer) check_edge_count(relation_->parts.edges, relation_->options, report);
    if (times_.own && times_.own->size() / sizeof(Time) != report.counts.edges_read) {
      fail(Kind::kInvalid, "there are {} and {}. Give each edge one.",
           counted(report.counts.edges_read, "edge"),
           counted(times_.own->size() / sizeof(Time), "time"));
    }
    ask_about_early(early);
    if (times) times->sync();
    if (sources) sources->sync();
    if (targets) targets->sync();
    return stored;
  }

  /// Reads the file again, which needs no room on disk.
  void write_reverse(const Path& folder) {
    Report again;
    write(folder, /*reversed=*/true, again, [](const Edges& /*edges*/) {});
    if (again.counts.edges_read != relation_->report.counts.edges_read)
      fail(Kind::kInvalid, "{} changed while it was being read.",
           relation_->parts.edges.table->name);
  }

 private:
  /// The edges whose own times are before an end's. A day's lead may only mean that it has no hour.
  std::uint64_t count_early(const Edges& edges) const {
    if (!relation_->parts.times || (times_.sources.empty() && times_.targets.empty())) return 0;
    const std::vector own = EdgeTimes{.own = times_.own}.of(edges);
    std::uint64_t early = 0;
    for (std::size_t i = 0; i < own.size(); ++i)
      early += edges.times[i] - own[i] >= (own[i] % kDay == 0 && own[i] != 0 ? kDay : 1) ? 1 : 0;
    return early;
  }

  void ask_about_early(std::uint64_t early) const {
    Report& report = relation_->report;
    const std::string finding = fmt::format(
        "{} of the {} are earlier than one of their ends, and so count from when that exists.",
        commas(early), counted(report.counts.edges_read, "edge"));
    if (100 * early > report.counts.edges_read) {
      report.ask(Ambiguity::kEarlyEdges, finding,
                 "A node's time must be when it came to exist, and not its last change: choose "
                 "another time_column for it, or none. If it is");
    } else if (early > 0) {
      report.note("time", "{}", finding);
    }
  }

  std::uint64_t write(const Path& folder, bool reversed, Report& report, const EdgeVisit& also) {
    const EdgeSource& source = relation_->parts.edges;
    const auto for_each = [&](const EdgeVisit& visit) {
      const auto turn = [&](Edges edges) {
        std::vector<Time> times;
        if (times_.own || (times_.any() && !reversed && !relation_->referrer))
          times = times_.of(edges);
        edges.times = times;
        also(edges);
        if (reversed) std::swap(edges.src, edges.dst);
        visit(edges);
      };
      relation_->referrer ? read_references(*relation_->referrer, report, turn)
                          : read_rows(report, turn);
    };
    const EdgeFeed feed{.sources = ends_.at(reversed ? 1 : 0)->ids().size(),
                        .targets = ends_.at(reversed ? 0 : 1)->ids().size(),
                        .one_type = relation_->source == relation_->target,
                        .expected = source.table->estimated_rows,
                        .weighted = source.weight.has_value(),
                        .undirected = is_undirected(*relation_),
                        .has_rows = relation_->has_table,
                        .has_times = times_.own != nullptr,
                        .source_times = reversed ? times_.targets : times_.sources,
                        .for_each = for_each};
    DatasetShape shape{.nodes = feed.targets,
                       .edges = write_csc(feed, relation_->options, folder, *work_, report)};
    if (!reversed && !relation_->referrer)
      shape.listed_links = write_held_out_edges(source, ends_[0]->ids(), ends_[1]->ids(),
                                                relation_->options, folder, *work_, report);
    Parts named;
    if (!relation_->referrer) named.edges = source;
    if (reversed) std::swap(named.edges.src, named.edges.dst);
    write_manifest(
        folder, shape, named,
        {.ids = {0, "", ""},
         .undirected = feed.undirected,
         .max_degree = in_timed_dataset_ ? std::optional(report.max_degree) : std::nullopt});
    write_meta(folder, shape);
    return shape.edges;
  }

  /// `end` is 0 for the sources and 1 for the targets.
  void find(std::size_t end, const Rows& rows, std::size_t column, std::span<NodeId> out) const {
    const EdgeSource& source = relation_->parts.edges;
    try {
      ends_.at(end)->find_ends(rows, column, source.rows_from, out);
    } catch (const Error& error) {
      std::string text = error.what();
      if (dynamic_cast<const NameAmongIntegers*>(&error))
        text = text.substr(0, text.rfind(", and the nodes")) + ", and that type's are integers.";
      fail(error.kind(), "{} names no node.\n{}",
           source.table->title(end == 0 ? source.src : source.dst), text);
    }
  }

  void read_rows(Report& report, const EdgeVisit& visit) const {
    const EdgeSource& source = relation_->parts.edges;
    read_edges(
        source,
        [&](const Rows& rows, std::size_t end, std::span<NodeId> out) {
          find(end, rows, end, out);
        },
        *work_, report,
        [&](const Rows& rows, std::span<std::uint32_t> block) {
          Edges edges = edges_of(rows.thread, block, source.weight.has_value());
          edges.first_row = rows.first;
          visit(edges);
        });
  }

  void read_references(const NodeTable& referrer, Report& report, const EdgeVisit& visit) const {
    work_->progress->begin("reading the references");
    std::atomic<std::uint64_t> edges = 0;
    const std::uint64_t all = ends_[0]->for_each_node(
        referrer, {relation_->parts.edges.dst}, Order::kAny,
        [&](const Rows& rows, std::span<const NodeId> nodes) {
          Rows filled;
          std::vector sources = ends_[1]->keep_filled(rows, relation_->options.missing, filled);
          for (NodeId& row : sources) row = nodes[row];
          std::vector<NodeId> targets(sources.size());
          find(1, filled, 0, targets);
          edges += sources.size();
          visit({rows.thread, sources, targets});
        });
    report.counts.edges_read = edges;
    if (edges < all) report.note("edges", "none for {}", counted(all - edges, "empty cell"));
  }

  RelationPart* relation_;
  std::array<Numbering*, 2> ends_;
  EdgeTimes times_;
  bool in_timed_dataset_;
  TimeRange range_;
  const Work* work_;
};

void note_fates(const RelationPart& relation, Report& report) {
  const Counts& counts = report.counts;
  if (counts.duplicates_dropped > 0)
    report.note("duplicates", "{} dropped", commas(counts.duplicates_dropped));
  if (counts.duplicates_kept > 0) {
    report.note("duplicates", "{} kept{}", commas(counts.duplicates_kept),
                relation.has_table ? "" : " (--drop-duplicates drops them)");
  }
  if (counts.self_loops_dropped > 0)
    report.note("self-loops", "{} dropped", commas(counts.self_loops_dropped));
  if (counts.self_loops_kept > 0)
    report.note("self-loops", "{} kept", commas(counts.self_loops_kept));
}

}  // namespace

bool is_undirected(const RelationPart& relation) {
  return relation.source == relation.target &&
         is_undirected(relation.parts.edges, relation.options);
}

WrittenRelation write_relation(RelationPart& relation, Numbering& sources, Numbering& targets,
                               const std::optional<EdgeTimes>& times,
                               const RelationFolders& folders, const Work& work) {
  if (relation.is_timed() && relation.options.held_out_files != ImportOptions().held_out_files)
    fail(Kind::kInvalid,
         "the edges have times, so a job holds out the latest ones, and `train` takes the periods. "
         "Leave out --valid-edges and --test-edges, or pass --time-column none.");
  RelationWriter writer(relation, sources, targets, times, work);
  const std::uint64_t edges = writer.write_forward(folders.forward, folders.table);
  if (folders.reverse) writer.write_reverse(*folders.reverse);
  Report& report = relation.report;
  if (folders.reverse) report.counts.reverse_edges_added = report.counts.edges_read;
  const char* const reverse = folders.reverse ? "the reverse is a relation too" : "no reverse";
  report.note("direction", "{} read; {}", counted(report.counts.edges_read, "edge"),
              report.undirected ? "undirected, so each is stored both ways" : reverse);
  note_fates(relation, report);
  return {edges, writer.range()};
}

}  // namespace millrace::importers
