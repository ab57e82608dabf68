#include <map>
#include <numeric>
#include <set>

#include "engine/dataset/contents.h"
#include "engine/dataset/meta.h"
#include "shm/segment.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"

namespace millrace {
namespace {

using testing::ElementsAre;

std::span<const std::uint32_t> sources_of(const Block& block, std::size_t destination) {
  return block.sources.subspan(block.offsets[destination],
                               block.offsets[destination + 1] - block.offsets[destination]);
}

TEST(Sampler, LaysOutATinyGraphExactly) {
  const TestGraph graph({{3, 1}, {4}, {}, {0, 2}, {1}});
  CpuSampler sampler({graph.view()}, {{kAllNeighbors, 5}, 0});
  const TestBatch batch(sampler, {1, 0, 1}, {Phase::kValid, 7, 9});
  EXPECT_EQ(batch.view.key, (BatchKey{Phase::kValid, 7, 9}));
  EXPECT_THAT(batch.view.seeds(), ElementsAre(1, 0, 1));
  EXPECT_THAT(batch.view.nodes[0], ElementsAre(1, 0, 1, 4, 3));
  EXPECT_THAT(batch.view.blocks[1].offsets, ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(batch.view.blocks[1].sources, ElementsAre(3, 4, 0, 3));
  EXPECT_THAT(batch.view.blocks[0].offsets, ElementsAre(0, 1, 3, 4, 5, 7));
  EXPECT_THAT(batch.view.blocks[0].sources, ElementsAre(4, 3, 1, 4, 1, 0, 2));
}

/// Pearson's statistic for how often each subset of node 0's neighbours is drawn.
double chi_squared(NodeId degree, std::int32_t fanout, std::size_t subsets) {
  std::vector<std::vector<NodeId>> rows(degree);
  rows[0].resize(degree);
  std::iota(rows[0].begin(), rows[0].end(), 0);
  const TestGraph graph(rows);
  CpuSampler sampler({graph.view()}, {{fanout}, 1});
  constexpr double kExpected = 2000;
  std::map<std::set<NodeId>, double> counts;
  for (std::uint64_t index = 0; index < subsets * 2000; ++index) {
    const TestBatch batch(sampler, {0}, {Phase::kTrain, index % 7, index / 7}, 512);
    ++counts[{batch.view.blocks[0].sources.begin(), batch.view.blocks[0].sources.end()}];
  }
  EXPECT_EQ(counts.size(), subsets);
  double statistic = 0;
  for (const auto& [subset, count] : counts)
    statistic += (count - kExpected) * (count - kExpected) / kExpected;
  return statistic;
}

TEST(Sampler, DrawsEverySubsetEquallyOften) {
  // Each limit is exceeded by chance once in a thousand.
  EXPECT_LT(chi_squared(4, 2, 6), 20.5);
  EXPECT_LT(chi_squared(7, 3, 35), 65.2);
  EXPECT_LT(chi_squared(70, 1, 70), 111.1);
  EXPECT_LT(chi_squared(70, 69, 70), 111.1);
}

void check_block(const TestGraph& graph, const Batch& batch, std::size_t layer,
                 std::int32_t fanout) {
  const Block& block = batch.blocks[layer];
  for (std::size_t v = 0; v < block.destinations(); ++v) {
    const NodeId node = batch.nodes[0][v];
    const std::multiset<NodeId> row(graph.neighbors.data() + graph.offsets[node],
                                    graph.neighbors.data() + graph.offsets[node + 1]);
    std::multiset<NodeId> drawn;
    for (const std::uint32_t source : sources_of(block, v)) {
      ASSERT_TRUE(layer == 0 || source < batch.blocks[layer - 1].destinations());
      drawn.insert(layer == 0 ? source : batch.nodes[0][source]);
    }
    ASSERT_EQ(drawn.size(), std::min<std::size_t>(row.size(), static_cast<std::uint32_t>(fanout)));
    ASSERT_TRUE(std::ranges::includes(row, drawn));
  }
}

TEST(Sampler, BatchesOfRandomGraphsAreWellFormedAndWithinTheirBounds) {
  std::mt19937 generator(1);
  for (unsigned trial = 0; trial < 300; ++trial) {
    const NodeId nodes = 1 + generator() % 200;
    const TestGraph graph = TestGraph::random(nodes, generator() % 90, generator);
    Fanout fanout(1 + generator() % 3);
    for (std::int32_t& each : fanout) each = static_cast<std::int32_t>(1 + generator() % 70);
    std::vector<NodeId> seeds(1 + generator() % 20);
    for (NodeId& seed : seeds) seed = generator() % nodes;

    CpuSampler sampler({graph.view()}, {fanout, trial});
    const BatchBounds bounds =
        bound_plain_batch(seeds.size(), {fanout}, nodes, graph.neighbors.size());
    const TestBatch batch(sampler, seeds, {}, bounds.bytes());
    const std::span added = batch.view.nodes[0].subspan(seeds.size());
    std::set<NodeId> seen(seeds.begin(), seeds.end());
    ASSERT_TRUE(std::ranges::all_of(added, [&](NodeId node) { return seen.insert(node).second; }));
    for (std::size_t layer = 0; layer < fanout.size(); ++layer) {
      ASSERT_LE(batch.view.blocks[layer].destinations(), bounds.layers[layer].destinations);
      ASSERT_LE(batch.view.blocks[layer].sources.size(), bounds.layers[layer].edges);
      check_block(graph, batch.view, layer, fanout[layer]);
    }
  }
}

TEST(Guarantee1, ABatchDependsOnItsSeedAndKeyAndOnNothingThatCameBefore) {
  std::mt19937 generator(2);
  const TestGraph graph = TestGraph::random(500, 30, generator);
  const std::vector<NodeId> seeds{5, 6, 7, 8};
  const BatchKey key{Phase::kTrain, 3, 4};
  CpuSampler fresh({graph.view()}, {{4, 4}, 9});
  const TestBatch expected(fresh, seeds, key);

  CpuSampler used({graph.view()}, {{4, 4}, 9});
  const auto differs = [&](const TestBatch& other) {
    return !std::ranges::equal(other.view.nodes[0], expected.view.nodes[0]);
  };
  EXPECT_TRUE(differs(TestBatch(used, seeds, {Phase::kValid, 3, 4})));
  EXPECT_TRUE(differs(TestBatch(used, seeds, {Phase::kTrain, 4, 4})));
  EXPECT_TRUE(differs(TestBatch(used, seeds, {Phase::kTrain, 3, 5})));
  EXPECT_TRUE(throws(Kind::kFailed, [&] { TestBatch(used, {1, 2, 3}, key, 200); }));
  EXPECT_EQ(TestBatch(used, seeds, key).bytes, expected.bytes);

  CpuSampler reseeded({graph.view()}, {{4, 4}, 10});
  EXPECT_TRUE(differs(TestBatch(reseeded, seeds, key)));
}

TEST(Sampler, ABatchThatOverflowsItsSlotIsAnErrorThatNamesTheFlag) {
  const TestGraph graph({std::vector<NodeId>(100, 0)});
  CpuSampler sampler({graph.view()}, {{kAllNeighbors}, 0});
  const std::size_t needed = TestBatch(sampler, {0}).bytes.size();
  EXPECT_EQ(TestBatch(sampler, {0}, {}, needed).view.edges(), 100U);
  EXPECT_TRUE(
      throws(Kind::kFailed, [&] { TestBatch(sampler, {0}, {}, needed - 4); }, {"--slot-bytes"}));
}

/// Nodes 0 and 1 have `before` edges between them, in a hole of the file. Node 2's come after.
template <class Offset>
void check_rows_past(std::uint64_t before, const char* offsets_name) {
  const TempDir dir;
  const std::vector<NodeId> planted{2, 1, 2, 1, 2, 1};
  write_text(dir / "meta.txt", format_meta({.nodes = 3, .edges = before + planted.size()}));
  write_values(dir / offsets_name,
               std::vector<Offset>{0, static_cast<Offset>(before / 2), static_cast<Offset>(before),
                                   static_cast<Offset>(before + planted.size())});
  OutputFile(dir / "indices.bin").write(before, std::span(planted));

  const Dataset dataset = open_dataset(dir.path());
  std::vector<EdgeOffset> offsets(4);
  load_offsets(dataset, offsets, {});
  const Mapping neighbors(dataset.neighbors().fd(), Access::kRead);
  CpuSampler all({{offsets, neighbors.as<NodeId>()}}, {{kAllNeighbors}, 0});
  EXPECT_THAT(TestBatch(all, {2}).view.blocks[0].sources, testing::ElementsAreArray(planted));
  CpuSampler some({{offsets, neighbors.as<NodeId>()}}, {{5}, 0});
  EXPECT_THAT(TestBatch(some, {2}).view.blocks[0].sources,
              testing::AllOf(testing::SizeIs(5), testing::Each(testing::Ne(0))));
}

TEST(Sampler, FindsTheRightNeighboursPastTwoToThe31AndTwoToThe32Edges) {
  check_rows_past<std::uint32_t>((1ULL << 31) + 10, "indptr.bin");
  check_rows_past<std::uint64_t>((1ULL << 32) + 10, "indptr64.bin");
}

}  // namespace
}  // namespace millrace
