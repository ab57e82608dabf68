#include <cmath>
#include <map>
#include <numeric>

#include "engine/dataset/meta.h"
#include "engine/sampling/methods.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"

namespace millrace {
namespace {

using Drawn = std::vector<NodeId>;
using Chances = std::map<Drawn, double>;

constexpr std::array<float, 6> kWeights{1, 2, 0, 3, 4, 6};

/// Node 0 has edges from nodes 1 to 6, with those weights, and node k from k - 1 others.
TestGraph hub() {
  std::vector<std::vector<NodeId>> rows{{1, 2, 3, 4, 5, 6}};
  for (NodeId node = 1; node <= 6; ++node) rows.emplace_back(node - 1, 0);
  TestGraph graph(rows);
  graph.weigh([](std::size_t edge) { return edge < kWeights.size() ? kWeights.at(edge) : 1.0F; });
  return graph;
}

/// Holds how often node 0 gets each sorted list of sources against its exact chance.
void expect_distribution(const TestGraph& graph, const Sampling& sampling, const Chances& chances) {
  constexpr std::uint64_t kTrials = 40'000;
  CpuSampler sampler({graph.view()}, sampling);
  Chances counts;
  for (std::uint64_t index = 0; index < kTrials; ++index) {
    const TestBatch batch(sampler, {0}, {Phase::kTrain, 0, index}, 512);
    Drawn drawn(batch.view.blocks[0].sources.begin(), batch.view.blocks[0].sources.end());
    std::ranges::sort(drawn);
    ++counts[drawn];
  }
  double statistic = 0;
  for (const auto& [drawn, chance] : chances)
    statistic += std::pow(counts[drawn] - chance * kTrials, 2) / (chance * kTrials);
  EXPECT_EQ(counts.size(), chances.size()) << sampling.method->name;
  // Wilson and Hilferty's form of the value that chance exceeds once in a thousand.
  const auto freedom = static_cast<double>(chances.size() - 1);
  EXPECT_LT(statistic,
            freedom * std::pow(1 - 2 / (9 * freedom) + 3.09 * std::sqrt(2 / (9 * freedom)), 3))
      << sampling.method->name;
}

Chances three_draws(bool weighted, bool replace) {
  const auto weight = [&](NodeId node) { return weighted ? double{kWeights.at(node - 1)} : 1; };
  Chances chances;
  for (NodeId code = 0; code < 6 * 6 * 6; ++code) {
    Drawn drawn;
    double chance = 1;
    double left = weighted ? 16 : 6;
    for (const NodeId node : {1 + code % 6, 1 + code / 6 % 6, 1 + code / 36}) {
      if (!replace && std::ranges::count(drawn, node) > 0) chance = 0;
      if (chance > 0) chance *= weight(node) / left;
      left -= replace ? 0 : weight(node);
      drawn.push_back(node);
    }
    std::ranges::sort(drawn);
    if (chance > 0) chances[drawn] += chance;
  }
  return chances;
}

TEST(Methods, EachDrawsItsExactDistribution) {
  expect_distribution(hub(), {{3}, 1, &kUniformReplace}, three_draws(false, true));
  expect_distribution(hub(), {{3}, 1, &kWeightedReplace}, three_draws(true, true));
  expect_distribution(hub(), {{3}, 1, &kWeighted}, three_draws(true, false));
  expect_distribution(hub(), {{3}, 1, &kLabor}, three_draws(false, false));
}

TEST(Methods, AWalkEndsByItsChanceAtItsLengthOrWhereThereIsNoEdge) {
  const TestGraph graph({{1, 2}, {0, 3}, {}, {4}, {1}});
  const double on = 0.75;
  const double second = 0.5 * on * 0.5;  // The chance of 0, 1, 0, and that of 0, 1, 3.
  expect_distribution(graph, {{5}, 1, &kRandomWalks, EdgeValues::kMean, false, {1, 3, 1 - on}},
                      {{{2}, 0.5},
                       {{1}, 0.5 * (1 - on) + second * (1 - on / 2)},
                       {{1, 2}, second * on / 2},
                       {{1, 3}, second * (1 - on)},
                       {{1, 3, 4}, second * on}});
}

TEST(Methods, WalksKeepTheMostVisitedAndWeighThemByTheirVisits) {
  const TestGraph graph({{3}, {2}, {1}, {2}});  // 0, 3, 2, 1, 2, 1, 2.
  CpuSampler sampler({graph.view()}, {{2}, 1, &kRandomWalks, EdgeValues::kMean, false, {2, 6, 0}});
  const TestBatch batch(sampler, {0});
  EXPECT_THAT(batch.view.blocks[0].sources, testing::ElementsAre(2, 1));
  EXPECT_THAT(batch.view.blocks[0].weights, testing::ElementsAre(0.6F, 0.4F));
}

TEST(Methods, OnAHubEachEdgesWeightAveragesToItsShareOfTheExactAggregate) {
  constexpr std::uint64_t kTrials = 50'000;
  const TestGraph graph = hub();
  for (const SamplerType* const method : std::array<const SamplerType*, 5>{
           &kUniform, &kUniformReplace, &kWeighted, &kWeightedReplace, &kLabor}) {
    for (const bool gcn : {false, true}) {
      CpuSampler sampler({graph.view()},
                         {{2}, 3, method, gcn ? EdgeValues::kGcn : EdgeValues::kSum, gcn});
      std::array<double, 7> means{};
      for (std::uint64_t index = 0; index < kTrials; ++index) {
        const TestBatch batch(sampler, {0}, {Phase::kTrain, 0, index}, 512);
        const Block& block = batch.view.blocks[0];
        for (std::size_t e = 0; e < block.sources.size(); ++e)
          means.at(block.sources[e]) += block.weights[e] / double{kTrials};
      }
      EXPECT_NEAR(means[0], gcn ? 1.0 / 7 : 0, 1e-6);
      for (NodeId node = 1; node <= 6; ++node) {
        const double exact = gcn ? 1 / std::sqrt(7 * node) : 1;
        EXPECT_NEAR(means.at(node) / exact, method->weighted && node == 3 ? 0 : 1, 0.04)
            << method->name << ", node " << node;
      }
    }
  }
}

TEST(Methods, AWeightedSumCountsEachEdgeByItsWeightWhetherItIsSampledOrExact) {
  const TestGraph graph = hub();
  for (const std::int32_t fanout : {50'000, kAllNeighbors}) {
    CpuSampler sampler({graph.view()}, {.fanout = {fanout},
                                        .method = &kWeightedReplace,
                                        .values = EdgeValues::kSum,
                                        .weighted_sums = true});
    const TestBatch batch(sampler, {0});
    const Block& block = batch.view.blocks[0];
    std::array<double, 6> sums{};
    for (std::size_t e = 0; e < block.sources.size(); ++e)
      sums.at(block.sources[e] - 1) += block.weights[e];
    for (std::size_t i = 0; i < sums.size(); ++i)
      EXPECT_NEAR(sums.at(i), kWeights.at(i) * 6 / 16, 0.04) << fanout;
  }
}

TEST(Methods, LaborsDestinationsAgreeOnTheNeighboursThatTheyShare) {
  std::vector<NodeId> everyone(100);
  std::iota(everyone.begin(), everyone.end(), 0);
  const TestGraph graph(std::vector(100, everyone));
  CpuSampler sampler({graph.view()}, {{1, 4}, 0, &kLabor});
  EXPECT_LE(TestBatch(sampler, {0, 1, 2, 3, 4, 5}).view.nodes[0].size(), 6U + 4U);
}

TEST(Methods, NoneTakesAHiddenEdgeInEitherDirection) {
  TestGraph graph({{1, 1, 2}, {0, 3}, {}, {}});
  graph.weigh([](std::size_t /*edge*/) { return 1.0F; });
  for (const SamplerType* const method : kSamplerTypes) {
    CpuSampler sampler({graph.view()}, {{20}, 0, method, EdgeValues::kMean, false, {20, 3, 0}});
    const TestBatch batch(sampler, {0, 1}, {}, 4096, std::vector{pair_key(1, 0)});
    const Block& block = batch.view.blocks[0];
    EXPECT_THAT(block.sources.first(block.offsets[1]),
                testing::AllOf(testing::Each(2), testing::Contains(2)))
        << method->name;
    EXPECT_THAT(block.sources.subspan(block.offsets[1]),
                testing::AllOf(testing::Each(3), testing::Contains(3)))
        << method->name;
  }
}

class WeightTables : public testing::Test {
 protected:
  /// The weights of a graph whose rows are {2, 0, 1}, {} and {1}.
  std::vector<float> load() {
    const TestGraph graph({{2, 0, 1}, {}, {1}});
    write_text(dir / "meta.txt", format_meta({.nodes = 3, .edges = 4}));
    write_values(dir / "indptr64.bin", graph.offsets);
    write_values(dir / "indices.bin", graph.neighbors);
    std::vector<float> weights(4);
    load_weights(open_dataset(dir.path()), graph.view(), weights, {});
    return weights;
  }

  bool refused(const char* cause) {
    return throws(Kind::kInvalid, [&] { load(); }, {cause});
  }

  TempDir dir;
};

TEST_F(WeightTables, EachOfGnnLabsFormsIsReadAndEachFaultNamed) {
  EXPECT_TRUE(refused("--weight-column"));
  write_values(dir / "prob_table.bin", std::vector<float>{0.25, 1, 0.75, 1});
  EXPECT_TRUE(refused("alias_table.bin is missing"));
  write_values(dir / "alias_table.bin", std::vector<NodeId>{9, 0, 0, 0});
  EXPECT_TRUE(refused("not one of its neighbours"));
  write_values(dir / "alias_table.bin", std::vector<NodeId>{0, 9, 0, 0});
  EXPECT_THAT(load(), testing::ElementsAre(0.25, 2, 0.75, 1));
  write_values(dir / "prob_prefix_table.bin", std::vector<float>{1, 3, 7, 5});
  EXPECT_THAT(load(), testing::ElementsAre(1, 2, 4, 5));
  write_values(dir / "edge_weight.bin", std::vector<double>{3, 0, 1, 2});
  EXPECT_TRUE(refused("64-bit"));
  write_values(dir / "edge_weight.bin", std::vector<float>{3, 0, 1, -2});
  EXPECT_TRUE(refused("node 2 the weight -2"));
  write_values(dir / "edge_weight.bin", std::vector<float>{3, 0, 1, 2});
  EXPECT_THAT(load(), testing::ElementsAre(3, 0, 1, 2));
}

}  // namespace
}  // namespace millrace
