#include "store/examples.h"

#include <set>

#include "engine/dataset/generate.h"
#include "engine/dataset/meta.h"
#include "engine/sampling/cpu/sampler.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "tests/support/configs.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

class JobExamples : public testing::Test {
 protected:
  JobExamples() {
    generate_dataset({.nodes = 400, .feature_dim = 4, .classes = 3}, dir / "graph", {});
    config.fanout = {kAllNeighbors, kAllNeighbors};
    config.batch_size = 37;
  }

  LoadedJob load() const {
    const Dataset dataset = open_dataset(dir / "graph");
    return load_job(config, dataset, plan_inputs(config, dataset), {},
                    plan_memory(config, shape_for(config, dataset.shape), true, {1ULL << 40, ""}),
                    {});
  }

  std::vector<NodeId> epoch_of(const SharedJob& job, Phase phase, std::uint64_t epoch) const {
    std::vector<NodeId> nodes;
    for (std::uint64_t i = 0; i < Schedule(config, job.shape.splits).batches_in(phase, 0); ++i)
      std::ranges::copy(Examples(config, job).seeds({phase, epoch, i}), std::back_inserter(nodes));
    return nodes;
  }

  TempDir dir;
  JobConfig config = least_config();
};

TEST_F(JobExamples, AnEpochHasEachTrainingNodeOnceInAnOrderOfItsOwn) {
  const LoadedJob job = load();
  const Mapping memory = job.shared.map(arrays::kSplitNodes);
  const auto [train, valid, test] = job.shared.shape.splits;
  const std::span nodes = memory.as<NodeId>();
  EXPECT_THAT(epoch_of(job.shared, Phase::kTrain, 1),
              testing::UnorderedElementsAreArray(nodes.first(train)));
  EXPECT_NE(epoch_of(job.shared, Phase::kTrain, 1), epoch_of(job.shared, Phase::kTrain, 0));
  EXPECT_THAT(epoch_of(job.shared, Phase::kValid, 1),
              testing::ElementsAreArray(nodes.subspan(train, valid)));
  EXPECT_THAT(epoch_of(job.shared, Phase::kTest, 0),
              testing::ElementsAreArray(nodes.subspan(train + valid, test)));
}

TEST_F(JobExamples, DownsamplingDrawsOnlyTheCommonestClassAfreshEachEpoch) {
  const LoadedJob whole = load();
  const Mapping labels = whole.shared.map(arrays::kLabelTable);
  const auto by_class = [&](const std::vector<NodeId>& nodes) {
    std::array<std::multiset<NodeId>, 3> classes;
    for (const NodeId node : nodes) classes.at(labels.as<Label>()[node]).insert(node);
    return classes;
  };
  const auto all = by_class(epoch_of(whole.shared, Phase::kTrain, 0));
  const std::vector<NodeId> tested = epoch_of(whole.shared, Phase::kTest, 0);
  const std::size_t common =
      std::ranges::max_element(all, {}, &std::multiset<NodeId>::size) - all.begin();
  config.downsample = 0.25;
  const LoadedJob job = load();
  auto first = by_class(epoch_of(job.shared, Phase::kTrain, 0));
  EXPECT_EQ(first.at(common).size(), ceil_div(all.at(common).size(), 4));
  EXPECT_TRUE(std::ranges::includes(all.at(common), first.at(common)));
  EXPECT_NE(by_class(epoch_of(job.shared, Phase::kTrain, 1)).at(common), first.at(common));
  first.at(common) = all.at(common);
  EXPECT_EQ(first, all);
  EXPECT_EQ(epoch_of(job.shared, Phase::kTest, 0), tested);
}

/// As `pair_key`s, and so without their direction.
std::set<std::uint64_t> edges_in(const Batch& batch) {
  std::set<std::uint64_t> edges;
  for (const Block& block : batch.blocks) {
    for (std::size_t v = 0; v < block.destinations(); ++v) {
      for (const std::uint32_t source :
           block.sources.subspan(block.offsets[v], block.offsets[v + 1] - block.offsets[v]))
        edges.insert(pair_key(batch.nodes[0][v],
                              &block == batch.blocks.data() ? source : batch.nodes[0][source]));
    }
  }
  return edges;
}

std::set<std::uint64_t> edges_in(const Graph& graph) {
  std::set<std::uint64_t> edges;
  for (NodeId node = 0; node < graph.nodes(); ++node) {
    for (EdgeOffset e = graph.offsets[node]; e < graph.offsets[node + 1]; ++e)
      edges.insert(pair_key(node, graph.neighbors[e]));
  }
  return edges;
}

TEST_F(JobExamples, HeldOutAndTargetEdgesAreInNoBlockInEitherDirection) {
  const LoadedJob whole = load();
  const std::set<std::uint64_t> all = edges_in(Examples(config, whole.shared).graphs()[0]);
  config.task = &kLinkPrediction;
  config.negatives = 2;
  const LoadedJob job = load();
  const Examples examples(config, job.shared);
  const Schedule schedule(config, job.shared.shape.splits);
  CpuSampler sampler(examples.graphs(), sampling_of(config));
  std::vector<std::byte> slot(slot_bytes(config, job.shared.shape));
  std::array<std::set<std::uint64_t>, 3> targets;
  std::set<std::uint64_t> seen;
  for (Ticket ticket = 0; ticket < schedule.tickets(); ++ticket) {
    examples.sample(sampler, schedule.key(ticket), slot);
    const Batch batch = read_batch(slot);
    std::set<std::uint64_t> edges = edges_in(batch);
    for (std::size_t i = 0; i < batch.pairs.size() / 3; i += 2) {
      const std::uint64_t target =
          pair_key(batch.nodes[0][batch.pairs[i]], batch.nodes[0][batch.pairs[i + 1]]);
      ASSERT_FALSE(edges.contains(target));
      targets.at(static_cast<std::size_t>(batch.key.phase)).insert(target);
    }
    seen.merge(edges);
  }
  EXPECT_EQ(seen, targets[kTrainSplit]);
  EXPECT_NEAR(targets[kTestSplit].size(), all.size() / 10.0, all.size() / 50.0);
  EXPECT_EQ(targets[0].size() + targets[1].size() + targets[2].size(), all.size());
  seen.merge(targets[kValidSplit]);
  seen.merge(targets[kTestSplit]);
  EXPECT_EQ(seen, all);
}

TEST_F(JobExamples, AHeldOutEdgeKeepsItsSplitWhenTheGraphGrowsAndIsRenumbered) {
  config.task = &kLinkPrediction;
  // The ids from `first` to 299, each linked to the next five. Returns the test's among the ids
  // from 100.
  const auto tested = [&](NodeId first) {
    const NodeId nodes = 300 - first;
    std::vector<EdgeOffset> offsets{0};
    std::vector<NodeId> neighbors;
    for (NodeId node = 0; node < nodes; ++node) {
      for (NodeId step = 1; step <= 5 && node + step < nodes; ++step)
        neighbors.push_back(node + step);
      offsets.push_back(neighbors.size());
    }
    std::filesystem::remove_all(dir / "graph");
    write_text(dir / "graph/meta.txt", format_meta({nodes, neighbors.size(), 1, 2}));
    write_values(dir / "graph/indptr64.bin", offsets);
    write_values(dir / "graph/indices.bin", neighbors);
    write_values(dir / "graph/feat.bin", std::vector<float>(nodes, 1));
    write_text(dir / "graph/manifest.json",
               fmt::format(R"({{"format": "millrace-dataset", "format_version": 1, "requires": [],
                                "node_ids": {{"first": {}}}}})",
                           first));
    const LoadedJob job = load();
    const Mapping held = job.shared.map(arrays::kSplitNodes);
    std::set<std::uint64_t> ids;
    for (const auto [source, target] : held.as<Link>().last(job.shared.shape.splits[kTestSplit])) {
      if (std::min(source, target) + first >= 100)
        ids.insert(pair_key(source + first, target + first));
    }
    return ids;
  };
  EXPECT_GT(tested(100).size(), 50U);
  EXPECT_EQ(tested(100), tested(0));
  config.revision = 1;
  EXPECT_NE(tested(100), tested(0));
}

}  // namespace
}  // namespace millrace
