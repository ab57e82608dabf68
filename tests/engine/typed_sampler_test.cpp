#include <gmock/gmock.h>

#include <set>

#include "engine/sampling/methods.h"
#include "tests/support/typed_graph.h"

namespace millrace {
namespace {

using testing::ElementsAre;

struct TypedBatch {
  TypedBatch(const TypedGraph& graph, const Sampling& sampling)
      : bounds(bound_batch(TypedSeeds::kCount, sampling)), bytes(bounds.bytes()) {
    CpuSampler sampler(graph.views(), sampling);
    TypedSeeds(graph).sample(sampler, bytes);
    view = read_batch(bytes);
  }

  /// Calls `visit(edge, source, target)` with the graph's ids.
  void for_each_edge(const Block& block, const auto& visit) const {
    const Topology::Relation& relation = bounds.topology.relations[block.relation];
    for (std::size_t v = 0; v < block.destinations(); ++v) {
      for (std::uint32_t e = block.offsets[v]; e < block.offsets[v + 1]; ++e) {
        const std::uint32_t source = block.sources[e];
        ASSERT_TRUE(block.layer == 0 || source < view.rows[block.layer - 1][relation.source]);
        visit(e, block.layer == 0 ? source : view.nodes[relation.source][source],
              view.nodes[relation.target][v]);
      }
    }
  }

  BatchBounds bounds;
  std::vector<std::byte> bytes;
  Batch view;
};

bool has_edge(const TestGraph& graph, NodeId source, NodeId target) {
  return std::binary_search(graph.neighbors.data() + graph.offsets[target],
                            graph.neighbors.data() + graph.offsets[target + 1], source);
}

void check_typed_block(const TypedGraph& graph, const Sampling& sampling, const TypedBatch& batch,
                       const Block& block) {
  const Topology::Relation& relation = graph.topology.relations[block.relation];
  ASSERT_EQ(block.destinations(), batch.view.rows[block.layer][relation.target]);
  ASSERT_LE(block.destinations(), batch.bounds.layers[block.layer].rows_of(relation.target));
  ASSERT_LE(block.sources.size(), batch.bounds.layers[block.layer].edges_of(block.relation));
  ASSERT_EQ(block.edge_rows.size(), relation.edge_table ? block.sources.size() : 0);
  batch.for_each_edge(block, [&](std::uint32_t edge, NodeId source, NodeId target) {
    ASSERT_LT(source, graph.topology.tables[relation.source].rows);
    if (!sampling.method->walks) {
      ASSERT_TRUE(has_edge(graph.relations[block.relation], source, target));
    }
    if (!relation.edge_table) return;
    const auto pair =
        block.relation == TypedGraph::kBuys ? std::pair(source, target) : std::pair(target, source);
    ASSERT_EQ(graph.purchases[block.edge_rows[edge]], pair);
    ASSERT_FALSE(graph.topology.links && pair.first < TypedSeeds::kCount &&
                 pair.second < TypedSeeds::kCount)
        << "a link that the batch predicts is among its edges";
  });
}

TEST(TypedSampler, EveryMethodDrawsEachRelationsOwnEdgesWithTheirRowsWithinTheBounds) {
  for (unsigned trial = 0; trial < 90; ++trial) {
    SCOPED_TRACE(trial);
    std::mt19937 generator(trial);
    const TypedGraph graph(static_cast<TypedGraph::Examples>(trial / 6 % 3), generator);
    Sampling sampling{Fanout(1 + generator() % 3), trial, kSamplerTypes.at(trial % 6)};
    for (std::int32_t& each : sampling.fanout)
      each = generator() % 5 == 0 ? kAllNeighbors : static_cast<std::int32_t>(1 + generator() % 6);
    sampling.topology = graph.topology;
    const TypedBatch batch(graph, sampling);
    for (const Block& block : batch.view.blocks) check_typed_block(graph, sampling, batch, block);
    for (const std::span<const NodeId> nodes : batch.view.nodes)
      ASSERT_EQ(std::set(nodes.begin(), nodes.end()).size(), nodes.size());
  }
}

TEST(TypedSampler, ARelationsOwnFanoutCountsForItAloneAndZeroLeavesItOut) {
  std::mt19937 generator(1);
  const TypedGraph graph(TypedGraph::kOfNodes, generator);
  Sampling sampling{.fanout = {2, 2}, .topology = graph.topology};
  sampling.topology.relations[1].fanout = {kAllNeighbors, 1};
  sampling.topology.relations[2].fanout = {0};
  sampling.topology.relations[3].fanout = {3, 0};
  const TypedBatch batch(graph, sampling);
  std::vector<std::tuple<int, int>> blocks;
  for (const Block& block : batch.view.blocks) {
    blocks.emplace_back(block.layer, block.relation);
    const Topology::Relation& relation = sampling.topology.relations[block.relation];
    const auto most = static_cast<std::uint32_t>(relation.own_fanout(block.layer).value_or(2));
    const std::vector<EdgeOffset>& offsets = graph.relations[block.relation].offsets;
    for (std::size_t v = 0; v < block.destinations(); ++v) {
      const NodeId node = batch.view.nodes[relation.target][v];
      ASSERT_EQ(block.offsets[v + 1] - block.offsets[v],
                std::min<EdgeOffset>(most, offsets[node + 1] - offsets[node]));
    }
  }
  using std::tuple;
  EXPECT_THAT(blocks, ElementsAre(tuple(0, 0), tuple(0, 1), tuple(0, 3), tuple(0, 4), tuple(0, 5),
                                  tuple(1, 1), tuple(1, 5)));
}

TEST(TypedSampler, AWalkBetweenTwoTypesReachesTheSourcesOfOtherTargets) {
  // Users 0 and 1 share shop 0, and only user 1 knows shop 1.
  const TestGraph buyers({{0, 1}, {1}});
  const TestGraph shops({{0}, {0, 1}});
  Sampling sampling{.fanout = {5}, .method = &kRandomWalks, .walks = {200, 2, 0}};
  sampling.topology = {{{"shops", false, 2, 1}, {"users", false, 2, 1}},
                       {{"buys", 1, 0, 1, {}, 3}, {"rev_buys", 0, 1, 0, {}, 3}},
                       {1}};
  CpuSampler sampler({buyers.view(), shops.view()}, sampling);
  const TestBatch batch(sampler, {0});
  const Block& block = batch.view.block(0, 1);
  EXPECT_THAT(block.sources, ElementsAre(0, 1));
  EXPECT_NEAR(block.weights[1], 1.0 / 8, 0.05) << "half of the steps, times a half, times a half";
}

}  // namespace
}  // namespace millrace
