#include "engine/ranking/ranker.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"

namespace millrace {
namespace {

/// Adds to the `sums` of the nodes that share a neighbour with the source, and lists those.
void sum_two_hops(const Ranker& ranker, NodeId source, float (*weight_of)(float),
                  std::span<float> sums, std::vector<Candidate>& found) {
  const UndirectedLinks& links = *ranker.links;
  for (const NodeId between : ranker.newcomer ? *ranker.newcomer : links.of(source)) {
    const std::span others = links.of(between);
    const std::size_t degree = others.size() + (ranker.newcomer ? 1 : 0);
    if (degree < 2 || degree > Ranker::kLargestHub) continue;
    const float weight = weight_of(static_cast<float>(degree));
    for (const NodeId other : others) {
      if (sums[other] == 0) found.push_back({other});
      sums[other] += weight;
    }
  }
}

/// Ranks the nodes that share a neighbour with each source, by the sum of `weight_of` those
/// neighbours' degrees. The sum takes the place of the product.
Candidates by_two_hops(const Ranker& ranker, std::span<const NodeId> sources, std::size_t count,
                       float (*weight_of)(float)) {
  const UndirectedLinks& links = *ranker.links;
  Candidates all(sources.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&](std::uint64_t /*thread*/, std::uint64_t /*one*/) {
    std::vector<float> sums(links.nodes());
    std::vector<Candidate> found;
    for (std::size_t i = 0; (i = next++) < sources.size(); found.clear()) {
      check_stop(ranker.stop);
      sum_two_hops(ranker, sources[i], weight_of, sums, found);
      for (Candidate& each : found) each.product = std::exchange(sums[each.target], 0);
      std::erase_if(found, [&](const Candidate& each) {
        return !ranker.may_suggest(sources[i], each.target);
      });
      const std::span best = best_of(found, {}, count);
      all[i].assign(best.begin(), best.end());
    }
  };
  for_each_chunk(ranker.threads, 1, ranker.stop, work, ranker.threads);
  return all;
}

void add_two_hops(const Ranker& ranker, const Ranker::Model& model, std::span<const NodeId> sources,
                  std::span<const float* const> rows, std::size_t count, Candidates& all) {
  const Candidates near =
      by_two_hops(ranker, sources, count, [](float degree) { return 1 / degree; });
  for (std::size_t i = 0; i < sources.size(); ++i) {
    std::ranges::sort(all[i], {}, &Candidate::target);
    const std::size_t known = all[i].size();
    for (const Candidate& each : near[i]) {
      if (std::ranges::binary_search(std::span(all[i]).first(known), each.target, {},
                                     &Candidate::target))
        continue;
      all[i].push_back(
          {each.target, std::transform_reduce(rows[i], rows[i] + model.width,
                                              &model.targets[each.target * model.width], 0.0F)});
    }
  }
}

}  // namespace

bool Ranker::may_suggest(NodeId source, NodeId target) const {
  const Link pair{source, target + links->shift()};
  return (exists.empty() || exists[target]) &&
         !(newcomer ? std::ranges::binary_search(*newcomer, pair.target) : links->knows(pair)) &&
         !std::ranges::binary_search(also_known, pair);
}

Candidates Ranker::by_model(const Model& model, std::span<const NodeId> sources,
                            std::span<const float* const> rows, std::size_t count) const {
  if (model.scorer) count = std::max(2 * count, kLeastCandidates);
  Candidates all(sources.size());
  const auto search = [&](std::uint64_t first, std::uint64_t some) {
    const auto may_take = [&](std::size_t query, NodeId target) {
      return may_suggest(sources[first + query], target);
    };
    std::ranges::move(
        top_products(rows.subspan(first, some), model.targets, model.width, count, may_take),
        &all[first]);
  };
  for_each_chunk(sources.size(), kQueriesAtOnce, stop, search, threads);
  if (!model.scorer) return all;

  if (links->shift() == 0) add_two_hops(*this, model, sources, rows, count, all);
  std::vector<Link> pairs;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    for (const Candidate& each : all[i]) pairs.push_back({sources[i], each.target});
  }
  const std::vector<float> scores = model.scorer(pairs);
  for (std::size_t next = 0; std::vector<Candidate>& candidates : all) {
    for (Candidate& each : candidates) each.scorer = scores[next++];
  }
  return all;
}

Candidates Ranker::by_popularity(std::span<const NodeId> sources, std::size_t count) const {
  const std::span popularity = links->popularity();
  std::vector<NodeId> order(popularity.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](NodeId node) { return popularity[node]; });
  Candidates all(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) {
    for (std::size_t place = 0; place < order.size() && all[i].size() < count; ++place) {
      if (may_suggest(sources[i], order[place]))
        all[i].push_back({order[place], static_cast<float>(popularity[order[place]])});
    }
  }
  return all;
}

Candidates Ranker::by_adamic_adar(std::span<const NodeId> sources, std::size_t count) const {
  return by_two_hops(*this, sources, count, [](float degree) { return 1 / std::log(degree); });
}

std::span<const Candidate> best_of(std::vector<Candidate>& candidates, const LinkScore& score,
                                   std::size_t count) {
  const std::span best = std::span(candidates).first(std::min(count, candidates.size()));
  std::ranges::partial_sort(candidates, candidates.begin() + std::ssize(best), {},
                            [&](const Candidate& each) {
                              return std::pair(-score(each.product, each.scorer), each.target);
                            });
  return best;
}

void RankingSums::add(std::span<const Candidate> ranked, std::span<const NodeId> wanted) {
  for (std::size_t which = 0; const std::size_t length : {kLength / 2, kLength}) {
    double hits = 0;
    double gain = 0;
    double ideal = 0;
    for (std::size_t place = 0; place < length; ++place) {
      const double discount = 1 / std::log2(static_cast<double>(place + 2));
      if (place < wanted.size()) ideal += discount;
      if (place >= ranked.size() || !std::ranges::binary_search(wanted, ranked[place].target))
        continue;
      ++hits;
      gain += discount;
      for (std::size_t k = place; k < kLength && length == kLength; ++k)
        sums.at(kMetrics + k) += 1 / static_cast<double>(wanted.size());
    }
    sums.at(which) += hits / static_cast<double>(wanted.size());
    sums.at(2 + which++) += gain / ideal;
  }
}

Metrics RankingSums::means(std::uint64_t sources) const {
  Metrics metrics;
  for (std::size_t i = 0; i < kMetrics && sources > 0; ++i)
    metrics.at(kRecallAt10 + i) = sums.at(i) / static_cast<double>(sources);
  return metrics;
}

std::vector<double> RankingSums::recalls(std::uint64_t sources) const {
  std::vector<double> means;
  for (std::size_t k = 0; k < kLength && sources > 0; ++k)
    means.push_back(sums.at(kMetrics + k) / static_cast<double>(sources));
  return means;
}

}  // namespace millrace
