#include "importers/writers/edge_survey.h"

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/tables/column_names.h"

namespace millrace::importers {

EdgeSurvey::EdgeSurvey(const EdgeSource& source, std::uint64_t nodes, int threads)
    : source_(&source), stats_list_(threads) {
  const Table& table = *source.table;
  const bool may_be_two =
      table.has_names()
          ? name_two_kinds(table.fields[source.src].name, table.fields[source.dst].name)
          : !source.states_direction && live_columns(table).size() > 3;
  if (source.rows_from || !may_be_two) return;
  sources_.emplace(nodes);
  targets_.emplace(nodes);
}

void EdgeSurvey::add(const Edges& edges) {
  WorkerStats stats = stats_list_[edges.thread];
  for (std::size_t i = 0; i < edges.src.size(); ++i) {
    const NodeId src = edges.src[i];
    const NodeId dst = edges.dst[i];
    stats.rising += static_cast<int>(src < dst);
    stats.falling += static_cast<int>(src > dst);
    stats.loops += static_cast<int>(src == dst);
    stats.last_src = std::max(stats.last_src, src);
    stats.last_dst = std::max(stats.last_dst, dst);
  }
  stats_list_[edges.thread] = stats;
  if (!sources_ || !targets_) return;
  for (const NodeId node : edges.src) sources_->add(node);
  for (const NodeId node : edges.dst) targets_->add(node);
}

EdgeSurvey::WorkerStats EdgeSurvey::total() const {
  WorkerStats all;
  for (const WorkerStats& stats : stats_list_) {
    all = {all.rising + stats.rising, all.falling + stats.falling, all.loops + stats.loops,
           std::max(all.last_src, stats.last_src), std::max(all.last_dst, stats.last_dst)};
  }
  return all;
}

EdgeSurvey::Overlap EdgeSurvey::overlap() const {
  Overlap counts;
  for (std::size_t i = 0; sources_ && targets_ && i < sources_->words().size(); ++i) {
    counts.sources += std::popcount(sources_->words()[i]);
    counts.targets += std::popcount(targets_->words()[i]);
    counts.shared += std::popcount(sources_->words()[i] & targets_->words()[i]);
  }
  return counts;
}

bool EdgeSurvey::finds_two_kinds() const {
  constexpr double kTellingLoops = 10;
  const auto [sources, targets, shared] = overlap();
  if (sources == 0) return false;
  // Numbers coincide by chance, and most names do not. Two kinds would have some user k with item
  // k.
  const bool share_names = is_mostly_text(source_->table->fields[source_->src]) &&
                           2 * shared > std::min(sources, targets);
  const WorkerStats all = total();
  const double by_chance = static_cast<double>(all.rising + all.falling) *
                           static_cast<double>(shared) / static_cast<double>(sources * targets);
  return !share_names && (all.loops > 0 || by_chance < kTellingLoops);
}

void EdgeSurvey::check_kinds(Report& report) const {
  constexpr std::uint64_t kFewestToTell = 100;
  const WorkerStats all = total();
  const Table& table = *source_->table;
  std::string finding;
  if (const std::uint64_t shared = shared_ids(); shared > 0 && finds_two_kinds()) {
    finding = fmt::format(
        "{}, and share {}",
        table.has_names() ? "are named like two kinds of thing" : "may be users and items",
        counted(shared, "id"));
  } else if (!source_->rows_from && !source_->states_direction && !table.has_names() &&
             !table.separator.empty() && all.loops > 0 &&
             all.rising + all.falling >= kFewestToTell &&
             std::min(all.last_src, all.last_dst) < 0.8 * std::max(all.last_src, all.last_dst)) {
    finding = "share ids, and those of one stop well short of the other's, as users' and items' do";
  }
  if (finding.empty()) return;
  report.ask(Ambiguity::kSharedIds,
             fmt::format("{} and {} of {} {}.", table.title(source_->src),
                         table.title(source_->dst), table.name, finding),
             "If user 1 is not item 1, name the two kinds, as in --src-type user --dst-type item. "
             "If an id is the same node in both");
}

void EdgeSurvey::check(const ImportOptions& options, Report& report) const {
  constexpr std::uint64_t kFewestToTell = 20;
  const WorkerStats all = total();
  check_kinds(report);
  if (options.undirected || source_->states_direction || !source_->undirected_because.empty() ||
      std::min(all.rising, all.falling) > 0 || all.rising + all.falling < kFewestToTell)
    return;
  fail(Kind::kInvalid,
       "every edge of {} leads to a {} id, as when an undirected graph is stored once.\nPass "
       "--undirected to add the reverses, or --directed if a node should learn only from the "
       "sources of its edges.",
       source_->table->name, all.rising > 0 ? "higher" : "lower");
}

}  // namespace millrace::importers
