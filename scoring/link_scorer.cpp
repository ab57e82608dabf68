#include "scoring/link_scorer.h"

#include <numeric>

#include "base/text.h"
#include "job/links.h"

namespace millrace {

LinkTargets::LinkTargets(const HeldModel& model, OutputMaker& maker, Time at)
    : time_(at),
      links_(model.rows().graphs()[model.topology().links.value_or(0)],
             model.topology().link_shift(), model.task().samples() ? at - 1 : kLatestTime) {
  const PredictionTask& task = model.task();
  const std::uint32_t table = task.tables[1];
  std::vector<NodeId> nodes(model.topology().tables[table].rows);
  if (!task.samples()) {
    const RowTable& outputs = model.rows().inputs_of(task.layers)[table];
    rows_ = {reinterpret_cast<const float*>(outputs.data), nodes.size() * outputs.width};
    return;
  }
  std::iota(nodes.begin(), nodes.end(), 0);
  rows_ = own_rows_ = maker.outputs(table, nodes, at);
  // A node without a time of its own exists from its first link.
  const std::vector<Time>& own = model.table(table).times;
  for (const NodeId node : nodes)
    exists_.push_back(own.empty() ? !links_.of(node + links_.shift()).empty() : own[node] <= at);
}

std::optional<std::vector<NodeId>> LinkScorer::links_of(std::uint32_t table, NodeId node,
                                                        Time at) const {
  const Topology& topology = model_->topology();
  if (node < topology.tables[table].rows) return std::nullopt;
  const std::uint32_t links = topology.links.value_or(0);
  std::vector<NodeId> all;
  for (const std::uint32_t r : {links, topology.relations[links].reverse.value_or(links)}) {
    if (topology.relations[r].target != table) continue;
    const PastEvents past = TimedRelation::of(model_->graphs()[r]).past_of(node, at - 1);
    for (const NodeId other : std::span(past.sources, past.count))
      all.push_back(other + topology.link_shift(topology.relations[r].source));
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

ScorerGraph LinkScorer::graph_with(std::span<const Newcomer> newcomers) const {
  if (!scores_apart(model_->task().card.config)) return {model_->topology(), model_->graphs()};
  return {{}, {latest_->links().graph()}, newcomers};
}

float LinkScorer::score(Link pair, Time at) {
  const PredictionTask& task = model_->task();
  const std::vector source = maker_->outputs(task.tables[0], {&pair.source, 1}, at);
  const std::vector target = maker_->outputs(task.tables[1], {&pair.target, 1}, at);
  const auto of_source = links_of(task.tables[0], pair.source, at);
  const auto of_target = links_of(task.tables[1], pair.target, at);
  std::vector<Newcomer> newcomers;
  if (of_source) newcomers.push_back({pair.source, *of_source});
  if (of_target) newcomers.push_back({pair.target, *of_target});
  const std::vector scores = maker_->score_pairs(graph_with(newcomers), {&pair, 1}, at);
  return task.card.link_score(
      std::inner_product(source.begin(), source.end(), target.begin(), 0.0F),
      scores.empty() ? 0 : scores[0]);
}

std::vector<LinkScorer::Suggestion> LinkScorer::suggest(NodeId source, std::size_t count, Time at) {
  const PredictionTask& task = model_->task();
  const Topology& topology = model_->topology();
  const LinkTargets* targets = latest_;
  const bool is_small = topology.tables[task.tables[1]].rows <= kMostTargetsAtAnyTime &&
                        topology.relations[topology.links.value_or(0)].edges <= kMostLinksAtAnyTime;
  if (task.samples() && at < latest_->time() && !is_small)
    fail(Kind::kInvalid,
         "with over {} targets or {} links, top_k suggests only from the latest event on. Leave "
         "at out.",
         commas(kMostTargetsAtAnyTime), commas(kMostLinksAtAnyTime));
  if (task.samples() && at != latest_->time() && is_small)
    targets = other_ && other_->time() == at ? &*other_ : &other_.emplace(*model_, *maker_, at);
  const auto own = links_of(task.tables[0], source, at);
  Ranker ranker{.links = &targets->links(), .exists = targets->exists()};
  std::vector<Newcomer> newcomers;
  if (own) ranker.newcomer = newcomers.emplace_back(source, *own).neighbors;
  Ranker::Model ranked{targets->rows(), task.shape.classes};
  if (task.shape.pair_features > 0) {
    ranked.scorer = [&](std::span<const Link> pairs) {
      return maker_->score_pairs(graph_with(newcomers), pairs, at);
    };
  }
  const std::vector row = maker_->outputs(task.tables[0], {&source, 1}, at);
  Candidates found = ranker.by_model(ranked, {&source, 1}, std::array{row.data()}, count);
  const LinkScore& score = task.card.link_score;
  std::vector<Suggestion> best;
  for (const Candidate& each : best_of(found[0], score, count))
    best.push_back({each.target, score(each.product, each.scorer)});
  return best;
}

}  // namespace millrace
