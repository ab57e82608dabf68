#include "worker/link_ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "job/links.h"
#include "job/shapes.h"

namespace millrace {
namespace {

/// A larger split is measured on a random sample of its sources. These bound the multiplications,
/// and where two hops are searched the sources themselves, in validation and in the test.
constexpr std::array kMostProducts{2.5e10, 5e11};
constexpr std::array<std::uint64_t, 2> kMostSearchedSources{2048, 20'000};
constexpr std::uint64_t kLeastSources = 256;

/// What validation chooses from, in groups that share their candidates. A scorer knows the degrees,
/// and so needs no lengths. Its blends go from mostly the scorer to the cosine alone.
std::vector<std::vector<LinkScore>> choices_for(const JobConfig& config) {
  const auto steepness = static_cast<float>(1 / config.temperature);
  std::vector<std::vector<LinkScore>> groups;
  if (!config.pair_features) {
    for (const float power : {0.0F, 0.1F, 0.2F, 0.3F})
      groups.push_back({{.product = steepness, .length_power = power}});
    return groups;
  }
  std::vector<LinkScore>& blends = groups.emplace_back();
  for (const float weight : {0.03F, 0.06F, 0.12F, 0.18F, 0.25F, 0.35F, 0.5F, 0.7F, 1.0F, 2.0F})
    blends.push_back({weight * steepness});
  blends.push_back({steepness, 0});
  return groups;
}

}  // namespace

LinkRanking::LinkRanking(const JobConfig& config, const SharedJob& job, int rank,
                         std::function<void(std::span<double>)> sum,
                         std::function<void()> on_progress)
    : config_(&config),
      shape_(job.shape),
      bounds_(batch_bounds(config, job.shape)),
      rank_(rank),
      sum_(std::move(sum)),
      on_progress_(std::move(on_progress)),
      examples_(config, job),
      sampler_(examples_.cpu_sampler()),
      slot_(slot_bytes(config, job.shape), "a batch to rank with") {}

void LinkRanking::choose_sources(Split split, Questions& asked) const {
  const UndirectedLinks& links = *asked.ranker.links;
  std::vector<Link> wanted = examples_.held_out(split);
  for (std::size_t i = wanted.size(); i-- > 0 && links.was_undirected();)
    wanted.push_back(wanted[i].reversed());
  // With times, a pair may have met before, and a source may not exist yet.
  std::erase_if(wanted, [&](Link link) {
    return links.knows(link) ||
           ((shape_.typed.timing || config_->snapshot) && links.of(link.source).empty());
  });
  std::ranges::sort(wanted);
  wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (i == 0 || wanted[i].source != wanted[i - 1].source) starts.push_back(i);
  }

  const auto values = static_cast<double>(links.popularity().size() * shape_.classes);
  std::uint64_t most =
      std::max(kLeastSources, static_cast<std::uint64_t>(kMostProducts.at(split - 1) / values));
  if (links.shift() == 0 || config_->pair_features)
    most = std::min(most, kMostSearchedSources.at(split - 1));
  asked.count = std::min<std::uint64_t>(starts.size(), most);
  const Permutation order(starts.size(), Random(config_->seed, Purpose::kRanking));
  for (std::uint64_t turn = rank_; turn < asked.count; turn += all_trainers(*config_)) {
    const std::size_t first = starts[order[turn]];
    asked.sources.push_back(wanted[first].source);
    std::vector<NodeId>& targets = asked.wanted.emplace_back();
    for (std::size_t i = first; i < wanted.size() && wanted[i].source == wanted[first].source; ++i)
      targets.push_back(wanted[i].target - links.shift());
  }
}

const LinkRanking::Questions& LinkRanking::questions_of(Split split) {
  if (latest_ && latest_->first == split) return latest_->second;
  Questions& asked = latest_.emplace(split, Questions()).second;
  asked.now = examples_.start_of(split);
  Ranker& ranker = asked.ranker;
  ranker.threads = config_->threads;
  if (const Topology& topology = shape_.typed; topology.timing) {
    asked.links_by_then = std::make_unique<UndirectedLinks>(
        examples_.graphs()[topology.links.value_or(0)], topology.link_shift(), asked.now - 1);
    ranker.links = asked.links_by_then.get();
    for (NodeId node = topology.link_shift(); node < ranker.links->nodes(); ++node)
      ranker.exists.push_back(!ranker.links->of(node).empty());
  } else {
    ranker.links = &examples_.undirected();
    for (const Link link :
         split == kTestSplit ? examples_.held_out(kValidSplit) : std::vector<Link>())
      ranker.also_known.insert(ranker.also_known.end(), {link, link.reversed()});
    std::ranges::sort(ranker.also_known);
  }
  choose_sources(split, asked);
  const auto by_rule = [&](auto rule) {
    return judge(asked, std::array{LinkScore()}, [&](std::span<const NodeId> sources) {
      return (ranker.*rule)(sources, RankingSums::kLength);
    })[0];
  };
  asked.popularity = by_rule(&Ranker::by_popularity);
  if (ranker.links->shift() == 0) asked.adamic_adar = by_rule(&Ranker::by_adamic_adar);
  return asked;
}

std::vector<RankingSums> LinkRanking::judge(
    const Questions& asked, std::span<const LinkScore> scores,
    const std::function<Candidates(std::span<const NodeId>)>& find) const {
  std::vector<RankingSums> sums(scores.size());
  for (std::size_t first = 0; first < asked.sources.size(); first += kSourcesAtOnce) {
    Candidates found =
        find(std::span(asked.sources)
                 .subspan(first, std::min(kSourcesAtOnce, asked.sources.size() - first)));
    for (std::size_t i = 0; i < found.size(); ++i) {
      for (std::size_t k = 0; k < scores.size(); ++k)
        sums[k].add(best_of(found[i], scores[k], RankingSums::kLength), asked.wanted[first + i]);
    }
    on_progress_();
  }
  for (RankingSums& each : sums) sum_(each.sums);
  return sums;
}

std::vector<float> LinkRanking::rows_of(Learner& learner, std::span<const NodeId> nodes,
                                        bool are_targets, Time now) {
  const std::size_t end = are_targets ? shape_.typed.seeds.size() - 1 : 0;
  // A slot of a given size was sized for the batches of links.
  const std::size_t most = std::min(bounds_.layers.back().rows_of(shape_.typed.seeds[end]),
                                    config_->slot_bytes ? config_->batch_size : SIZE_MAX);
  const std::span slot = slot_.as<std::byte>();
  const std::vector<Time> times(shape_.typed.timing ? most : 0, now);
  std::vector<float> rows;
  rows.reserve(nodes.size() * shape_.classes);
  for (std::size_t first = 0; first < nodes.size(); first += most) {
    const std::size_t count = std::min(most, nodes.size() - first);
    std::array<Seeds, 2> seeds;
    seeds.at(end) = {nodes.subspan(first, count),
                     std::span(times).first(std::min(count, times.size()))};
    sampler_->sample_at({Phase::kTest}, seeds[0], slot, seeds[1]);
    std::ranges::copy(learner.outputs(read_batch(slot)), std::back_inserter(rows));
    on_progress_();
  }
  return rows;
}

Metrics LinkRanking::measure(Learner& learner, Split split, LinkScore& score, bool chooses) {
  const Questions& asked = questions_of(split);
  if (asked.count == 0) return {};
  const bool one_type = asked.ranker.links->shift() == 0;
  std::vector<NodeId> all(asked.ranker.links->popularity().size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<float> outputs = rows_of(learner, all, /*are_targets=*/true, asked.now);
  // A source's length changes no order, so only a blend with a scorer needs it scaled.
  const std::vector<float> own =
      scaled(rows_of(learner, std::span(asked.sources).first(one_type ? 0 : asked.sources.size()),
                     /*are_targets=*/false, asked.now),
             score);
  Ranker::Model model{{}, shape_.classes};
  if (config_->pair_features) {
    model.scorer = [&](std::span<const Link> pairs) {
      return examples_.scorer_graph().score(
          pairs, asked.now, bounds_.pairs, shape_.typed.tables.size(), slot_.as<std::byte>(),
          [&](const Batch& batch) { return learner.score_pairs(batch); });
    };
  }
  const auto find = [&](std::span<const NodeId> sources) {
    const auto first = static_cast<std::size_t>(sources.data() - asked.sources.data());
    std::vector<const float*> rows(sources.size());
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i] =
          one_type ? &model.targets[sources[i] * model.width] : &own[(first + i) * model.width];
    return asked.ranker.by_model(model, sources, rows, RankingSums::kLength);
  };
  Metrics best;
  for (const std::vector<LinkScore>& scores :
       chooses ? choices_for(*config_) : std::vector(1, std::vector{score})) {
    const std::vector<float> targets = scaled(outputs, scores[0]);
    model.targets = targets;
    for (std::size_t i = 0; const RankingSums& sums : judge(asked, scores, find)) {
      if (const Metrics means = sums.means(asked.count); means[kNdcgAt20] > best[kNdcgAt20])
        std::tie(best, score, measured_) = std::tuple(means, scores[i], sums);
      ++i;
    }
  }
  return best;
}

std::vector<float> LinkRanking::scaled(std::vector<float> rows, const LinkScore& score) const {
  for (std::size_t i = 0; i < rows.size() && config_->loss == LinkLoss::kSoftmax;
       i += shape_.classes)
    normalize(std::span(rows).subspan(i, shape_.classes), score.length_power);
  return rows;
}

std::map<std::string, std::vector<double>> LinkRanking::recalls() const {
  if (!latest_ || latest_->second.count == 0) return {};
  const Questions& asked = latest_->second;
  std::map<std::string, std::vector<double>> all{
      {"model", measured_.recalls(asked.count)},
      {"popularity", asked.popularity.recalls(asked.count)}};
  if (asked.adamic_adar) all["adamic_adar"] = asked.adamic_adar->recalls(asked.count);
  return all;
}

void LinkRanking::add_baselines(Split split, Metric selected, Baseline& baseline) const {
  if (!latest_ || latest_->first != split) return;
  const Questions& asked = latest_->second;
  const Metrics popularity = asked.popularity.means(asked.count);
  std::ranges::copy(std::span(popularity).subspan(kRecallAt10), &baseline.metrics[kRecallAt10]);
  if (asked.adamic_adar) baseline.adamic_adar = asked.adamic_adar->means(asked.count);
  if (const std::optional<double> popular = popularity.at(selected)) {
    baseline.judged = selected;
    baseline.margin = 2 * std::sqrt(*popular * (1 - *popular) / static_cast<double>(asked.count));
  }
}

}  // namespace millrace
