#include "engine/features/cache.h"

#include <numeric>

#include "engine/dataset/generate.h"
#include "job/options.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "store/examples.h"
#include "store/shared_job.h"
#include "tests/support/configs.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"

namespace millrace {
namespace {

const CachePolicy& policy_named(std::string_view name) {
  return *std::ranges::find(kCachePolicies, name, &CachePolicy::name);
}

using testing::ElementsAre;

std::vector<std::uint32_t> ranks_by(std::string_view policy, const TestGraph& graph,
                                    std::uint64_t seed = 0) {
  std::vector<std::uint32_t> ranks(graph.view().nodes());
  policy_named(policy).rank({{graph.view()}, {}, seed, {}, {}}, {ranks});
  return ranks;
}

TEST(Ranking, DegreeCountsTheEdgesThatANodeSendsAlong) {
  // Node 3 sends three times and 1 twice. Of 0 and 2, which never do, 2 has the longer row.
  EXPECT_THAT(ranks_by("degree", TestGraph({{3}, {}, {3, 1, 1}, {3}})), ElementsAre(3, 1, 2, 0));
}

TEST(Ranking, RandomIsAnOrderThatTheSeedDecides) {
  const TestGraph graph{std::vector<std::vector<NodeId>>(1000)};
  std::vector<std::uint32_t> ranks = ranks_by("random", graph);
  EXPECT_EQ(ranks, ranks_by("random", graph));
  EXPECT_NE(ranks, ranks_by("random", graph, 1));
  std::ranges::sort(ranks);
  EXPECT_EQ(std::ranges::adjacent_find(ranks), ranks.end());
  EXPECT_EQ(ranks.back(), 999U);
}

TEST(Ranking, GnnlabsFileIsReadHottestFirstAndAWrongOneIsRefusedWithThePlace) {
  const TempDir dir;
  const Dataset dataset{dir.path(), {}, {.nodes = 3}};
  const auto read = [&](const std::vector<NodeId>& ids) {
    write_values(dir / "cache_by_heuristic.bin", ids);
    std::vector<std::uint32_t> ranks(3);
    if (const auto file = open_ranking(dataset, policy_named("heuristic")))
      read_ranking(*file, ranks, {});
    return ranks;
  };
  EXPECT_FALSE(open_ranking(dataset, policy_named("degree")));
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { open_ranking(dataset, policy_named("heuristic")); },
                     {"needs", "cache_by_heuristic.bin"}));
  EXPECT_THAT(read({2, 0, 1}), ElementsAre(1, 2, 0));
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { read({2, 0}); }, {"has 8 bytes", "takes 12"}));
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { read({2, 3, 1}); }, {"id 3 at position 1", "3 nodes"}));
  EXPECT_TRUE(
      throws(Kind::kInvalid, [&] { read({2, 0, 2}); }, {"id 2 at position 2", "also at 0"}));
}

/// A heavy-tailed graph of 20 communities, whose training nodes are 1 % of it and all in one.
class ClusteredTraining : public testing::Test {
 protected:
  static constexpr std::uint64_t kNodes = 200'000;

  void SetUp() override {
    config.dataset = dir / "graph";
    generate_dataset({.nodes = kNodes, .feature_dim = 4, .classes = 20, .split = {0.01, 0, 0}},
                     config.dataset, {});
    std::vector<std::int64_t> labels(kNodes);
    InputFile(config.dataset / "label.bin").read(0, std::span(labels));
    std::vector<NodeId> train;
    for (NodeId node = 0; train.size() < kNodes / 100; ++node) {
      if (labels.at(node) == 0) train.push_back(node);
    }
    write_values(config.dataset / "train_set.bin", train);
    std::filesystem::remove(config.dataset / "label.bin");  // A job refuses to learn one class.
    config.fanout = {5, 10, 15};
    config.batch_size = 500;
    config.epochs = 10;
    config.feature_store = FeatureStore::kMapped;
    config.cache_percentage = 0.1;
  }

  LoadedJob load(const std::string& policy) {
    find_option("cache_policy")->write(config, {policy});
    const Dataset dataset = open_dataset(config.dataset);
    return load_job(config, dataset, plan_inputs(config, dataset), {},
                    plan_memory(config, dataset.shape, true, {1ULL << 40, ""}), {});
  }

  /// How often the job's training reads each row.
  std::vector<double> reads(const SharedJob& job) const {
    const Examples examples(config, job);
    CpuSampler sampler(examples.graphs(), sampling_of(config));
    const Schedule schedule(config, job.shape.splits);
    std::vector<double> counts(kNodes);
    for (Ticket ticket = 0; ticket < schedule.tickets(); ++ticket) {
      const BatchKey key = schedule.key(ticket);
      const TestBatch batch(sampler, examples.seeds(key), key);
      for (const auto& [table, rows] : batch.view.feature_rows()) {
        for (const NodeId row : rows) ++counts[row];
      }
    }
    return counts;
  }

  TempDir dir;
  JobConfig config = least_config();
};

TEST_F(ClusteredTraining, OneEpochOfPresamplingNearsTheBestStaticCacheAndBeatsDegree) {
  std::vector<double> counts = reads(load("random").shared);
  const double all = std::reduce(counts.begin(), counts.end());
  const auto hit_rate = [&](const std::string& policy) {
    const LoadedJob job = load(policy);
    const Mapping ranks = job.shared.map(kRanks);
    const RowCache cache{nullptr, job.segment_bytes.at("cache") / (4 * sizeof(float)),
                         ranks.as<std::uint32_t>().data()};
    EXPECT_EQ(cache.rows, kNodes / 10);
    double hits = 0;
    for (NodeId node = 0; node < kNodes; ++node) hits += cache.holds(node) ? counts[node] : 0;
    return hits / all;
  };
  const double presampled = hit_rate("pre_sample");
  const double degree = hit_rate("degree");
  const double random = hit_rate("random");
  std::ranges::sort(counts, std::greater());
  const double best = std::reduce(counts.begin(), counts.begin() + kNodes / 10) / all;
  fmt::print("hit rates: best {:.3f}, pre_sample {:.3f}, degree {:.3f}, random {:.3f}\n", best,
             presampled, degree, random);
  EXPECT_GE(presampled, 0.9 * best);
  EXPECT_GT(presampled, degree);
  EXPECT_GT(degree, random);
}

}  // namespace
}  // namespace millrace
