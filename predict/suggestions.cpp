#include "predict/suggestions.h"

#include <algorithm>
#include <numeric>

#include "predict/example_times.h"

namespace millrace {

Suggestions::Suggestions(const PredictionTask& task, NodeList sources, Inference& inference,
                         const SafetensorsFile& weights, const importers::Work& work)
    : task_(&task),
      sources_(std::move(sources.nodes)),
      now_(sources.times.empty() ? 0 : sources.times[0]) {
  if (std::ranges::any_of(sources.times, [&](Time time) { return time != now_; }))
    fail(Kind::kInvalid,
         "--top-k suggests at one time, and the list has several. Give --at, and add --time-column "
         "none.");
  if (sources_.empty()) {
    sources_.resize(task.shape.topology.tables[task.tables[0]].rows);
    std::iota(sources_.begin(), sources_.end(), 0);
  }
  const Ranker ranker = prepare(inference, weights, work);
  const Ranker::Model model{inference.rows_of(task.tables[1]), inference.width(),
                            inference.scorer(weights, now_, work)};
  found_ = std::make_unique<ScratchBuffer>(
      inference.room(sources_.size() * task.top_k * sizeof(Suggestion)));

  work.progress->begin("finding the best targets", sources_.size());
  const LinkScore& score = task.card.link_score;
  for (std::span rest(sources_); !rest.empty();) {
    const std::span some = rest.first(std::min<std::size_t>(rest.size(), task.sources_at_once()));
    std::vector<const float*> rows;
    for (const NodeId source : some)
      rows.push_back(inference.row_of(task.tables[0], source).data());
    for (std::vector<Candidate>& candidates : ranker.by_model(model, some, rows, task.top_k)) {
      starts_.push_back(starts_.back());
      for (const Candidate& each : best_of(candidates, score, task.top_k))
        found_->as<Suggestion>()[starts_.back()++] = {each.target,
                                                      score(each.product, each.scorer)};
    }
    work.progress->advance(some.size());
    rest = rest.subspan(some.size());
  }
}

/// Computes the nodes' rows. With times, a node that has none of its own exists from its first
/// link.
Ranker Suggestions::prepare(Inference& inference, const SafetensorsFile& weights,
                            const importers::Work& work) {
  Ranker ranker{.threads = work.threads, .stop = work.stop};
  if (!task_->samples()) {
    inference.run(weights, {}, std::nullopt, work);
    ranker.links = &inference.links();
    return ranker;
  }
  const std::vector<Time> own = row_times(*task_->parts.tables[task_->tables[1]]);
  std::vector<NodeId> targets;
  for (NodeId node = 0; node < task_->shape.topology.tables[task_->tables[1]].rows; ++node) {
    if (own.empty() || own[node] <= now_) targets.push_back(node);
  }
  inference.run_ends_at(weights, sources_, targets, now_, work);
  ranker.links = &inference.links(now_ - 1);
  ranker.exists.resize(ranker.links->popularity().size());
  for (const NodeId node : targets)
    ranker.exists[node] = !own.empty() || !ranker.links->of(node + ranker.links->shift()).empty();
  return ranker;
}

std::size_t Suggestions::source_of(std::uint64_t row) const {
  // Nearly every source has a full list.
  const std::size_t least = row / task_->top_k;
  if (row < starts_[least + 1]) return least;
  return std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
}

Predictions Suggestions::table(std::vector<const NodeNames*> names) const {
  Predictions all;
  all.rows = starts_.back();
  all.id_columns = {"source", "target"};
  all.names = std::move(names);
  const std::span found = found_->as<Suggestion>();
  all.node = [this, found](std::uint64_t row, std::size_t column) {
    return column == 0 ? sources_[source_of(row)] : found[row].target;
  };
  all.rank = [this](std::uint64_t row) { return 1 + row - starts_[source_of(row)]; };
  all.value_columns = {"score"};
  all.fill = [found](std::uint64_t row, std::span<double> values) {
    values[0] = found[row].score;
    return std::size_t{0};
  };
  return all;
}

}  // namespace millrace
