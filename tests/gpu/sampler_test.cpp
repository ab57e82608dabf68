#include <numeric>

#include "base/host.h"
#include "engine/sampling/methods.h"
#include "tests/gpu/on_gpu.h"
#include "tests/support/errors.h"
#include "tests/support/typed_graph.h"

namespace millrace {
namespace {

/// A sampler of each kind on one graph.
class Pair {
 public:
  Pair(const TestGraph& graph, const Fanout& fanout, std::uint64_t seeds, GraphLocation location,
       const Warn& warn, std::uint64_t slot_bytes = 4 << 20,
       const std::optional<Sampling>& sampling = {})
      : offsets_(graph.offsets),
        neighbors_(graph.neighbors),
        weight_sums_(graph.weight_sums),
        norms_(graph.norms),
        slot_(slot_bytes, "a test"),
        cpu_({graph.view()}, sampling.value_or(Sampling{fanout, 7})) {
    const Sampling used = sampling.value_or(Sampling{fanout, 7});
    BatchBounds bounds =
        bound_plain_batch(seeds, used, graph.view().nodes(), kMaxBatchBytes).within(slot_bytes);
    bounds.pairs = sampling ? seeds : 0;
    gpu_ = make_gpu_sampler(
        {{{offsets_.values(), neighbors_.values(), weight_sums_.values(), norms_.values()}},
         location,
         used,
         bounds,
         slot_.as<std::byte>(),
         warn});
    if (!gpu_) fail(Kind::kFailed, "the graph could not be pinned");
  }

  std::span<const std::byte> on_gpu(const BatchKey& key, const std::vector<NodeId>& seeds,
                                    std::span<const std::uint64_t> hidden = {}) {
    return slot_.as<std::byte>().first(gpu_->sample(key, seeds, slot_.as<std::byte>(), hidden));
  }

  bool agree(const BatchKey& key, const std::vector<NodeId>& seeds,
             std::span<const std::uint64_t> hidden = {}) {
    const TestBatch expected(cpu_, seeds, key, 1 << 22, hidden);
    return std::ranges::equal(on_gpu(key, seeds, hidden), expected.bytes);
  }

 private:
  Pinnable<EdgeOffset> offsets_;
  Pinnable<NodeId> neighbors_;
  Pinnable<std::uint32_t> weight_sums_;
  Pinnable<float> norms_;
  HugeBuffer slot_;
  CpuSampler cpu_;
  std::unique_ptr<Sampler> gpu_;
};

using GpuSampler = OnGpu;

TEST_F(GpuSampler, WritesTheCpusBytesOnSeededRandomGraphs) {
  for (unsigned seed = 0; seed < 120; ++seed) {
    std::mt19937 generator(seed);
    const NodeId nodes = 1 + generator() % (seed % 3 == 0 ? 20 : 2000);
    const TestGraph graph = TestGraph::random(nodes, generator() % 40, generator);
    Fanout fanout(1 + generator() % 4);
    for (std::int32_t& each : fanout)
      each = generator() % 6 == 0 ? kAllNeighbors : 1 + static_cast<int>(generator() % 25);
    Pair pair(graph, fanout, 300, seed % 2 == 0 ? GraphLocation::kGpu : GraphLocation::kHost, warn);
    for (std::uint64_t index = 0; index < 3; ++index) {
      std::vector<NodeId> seeds(1 + generator() % 300);  // With repeats.
      for (NodeId& node : seeds) node = generator() % nodes;
      ASSERT_TRUE(pair.agree({static_cast<Phase>(index), seed, index}, seeds)) << "seed " << seed;
    }
  }
}

TEST_F(GpuSampler, EveryMethodWritesTheCpusBytesOnTypedGraphs) {
  for (unsigned seed = 0; seed < 54; ++seed) {
    std::mt19937 generator(seed);
    const TypedGraph graph(static_cast<TypedGraph::Examples>(seed / 6 % 3), generator);
    Sampling sampling{{seed % 5 == 0 ? kAllNeighbors : 3, 2},
                      seed,
                      kSamplerTypes.at(seed % 6),
                      static_cast<EdgeValues>(seed / 18)};
    sampling.topology = graph.topology;
    sampling.topology.relations[2].fanout = {4, 0};
    const TypedSeeds seeds(graph);
    BatchBounds bounds = bound_batch(TypedSeeds::kCount, sampling);
    bounds.pairs = seeds.hidden.size();
    const HugeBuffer slot(bounds.bytes(), "a test");
    const auto gpu = make_gpu_sampler(
        {graph.views(), GraphLocation::kGpu, sampling, bounds, slot.as<std::byte>(), warn});
    CpuSampler cpu(graph.views(), sampling);
    for (const Phase phase : {Phase::kTrain, Phase::kValid}) {
      std::vector<std::byte> expected(bounds.bytes());
      expected.resize(seeds.sample(cpu, expected, {phase}));
      const std::size_t size = seeds.sample(*gpu, slot.as<std::byte>(), {phase});
      ASSERT_TRUE(std::ranges::equal(slot.as<std::byte>().first(size), expected)) << seed;
    }
  }
}

TEST_F(GpuSampler, EveryMethodWritesTheCpusBytesWithTimes) {
  for (unsigned seed = 0; seed < 27; ++seed) {
    std::mt19937 generator(seed);
    TypedGraph graph(static_cast<TypedGraph::Examples>(seed / 3 % 3), generator);
    graph.add_times(seed % 2 == 0 ? Timing::kEvents : Timing::kForecasts, generator);
    const Sampling sampling{.fanout = {seed % 5 == 0 ? kAllNeighbors : 3, 2},
                            .seed = seed,
                            .method = kTimedSamplers.at(seed % 3),
                            .topology = graph.topology};
    const TypedSeeds seeds(graph);
    const BatchBounds bounds = bound_batch(TypedSeeds::kCount, sampling);
    const HugeBuffer slot(bounds.bytes(), "a test");
    const auto gpu = make_gpu_sampler({graph.views(), GraphLocation::kGpu, sampling, bounds,
                                       slot.as<std::byte>(), warn, graph.dates()});
    const auto cpu = make_cpu_sampler(graph.views(), graph.dates(), sampling, bounds);
    for (const Phase phase : {Phase::kTrain, Phase::kValid}) {
      std::vector<std::byte> expected(bounds.bytes());
      expected.resize(seeds.sample(*cpu, expected, {phase}));
      const std::size_t size = seeds.sample(*gpu, slot.as<std::byte>(), {phase});
      ASSERT_TRUE(std::ranges::equal(slot.as<std::byte>().first(size), expected)) << seed;
    }
  }
}

TEST_F(GpuSampler, WritesTheCpusBytesWhereNearlyEveryDrawCollides) {
  std::vector<std::vector<NodeId>> rows(700);
  for (NodeId node = 0; node < 100; ++node) {
    rows[node].resize(600 + node);
    std::iota(rows[node].begin(), rows[node].end(), 0);
  }
  std::vector<NodeId> seeds(110);
  std::iota(seeds.begin(), seeds.end(), 0);
  EXPECT_TRUE(Pair(TestGraph(rows), {600}, 110, GraphLocation::kGpu, warn).agree({}, seeds));
}

TEST_F(GpuSampler, EveryMethodWritesTheCpusBytesWithEveryKindOfWeightAndWithHiddenEdges) {
  for (unsigned seed = 0; seed < kSamplerTypes.size() * 4 * 4; ++seed) {
    std::mt19937 generator(seed);
    const std::size_t turn = seed / kSamplerTypes.size();
    const NodeId nodes = 40 + generator() % 400;
    TestGraph graph = TestGraph::random(nodes, generator() % 30, generator);
    graph.weigh([&](std::size_t /*edge*/) { return static_cast<float>(generator() % 5); });
    const Fanout fanout{seed % 5 == 0 ? kAllNeighbors : 3, 1 + static_cast<int>(generator() % 12)};
    const Sampling sampling{fanout,
                            seed,
                            kSamplerTypes.at(seed % kSamplerTypes.size()),
                            static_cast<EdgeValues>(turn % 4),
                            turn / 4 % 2 == 1,
                            {},
                            {},
                            turn >= 8,
                            turn >= 8};
    Pair pair(graph, fanout, 40, turn < 8 ? GraphLocation::kGpu : GraphLocation::kHost, warn,
              4 << 20, sampling);
    std::vector<NodeId> seeds(40);
    std::iota(seeds.begin(), seeds.end(), 0);
    std::vector<std::uint64_t> hidden;
    for (NodeId node = 1; node < 40; ++node) hidden.push_back(pair_key(0, node));
    ASSERT_TRUE(pair.agree({}, seeds)) << "seed " << seed;
    ASSERT_TRUE(pair.agree({}, seeds, hidden)) << "seed " << seed;
  }
}

TEST_F(GpuSampler, TakesAGraphWithNoEdges) {
  for (const GraphLocation location : {GraphLocation::kGpu, GraphLocation::kHost}) {
    EXPECT_TRUE(Pair(TestGraph({{}, {}, {}}), {3, 3}, 2, location, warn).agree({}, {2, 0}));
  }
}

TEST_F(GpuSampler, ABatchTooLargeForItsSlotNamesTheFlagAndSpoilsNoLaterOne) {
  std::mt19937 generator(1);
  const TestGraph graph = TestGraph::random(5000, 30, generator);
  std::vector<NodeId> many(100);
  std::iota(many.begin(), many.end(), 0);
  for (std::uint64_t bytes = 800; bytes < 30'000; bytes = bytes * 5 / 4) {
    Pair pair(graph, {10, 10}, many.size(), GraphLocation::kGpu, warn, bytes);
    EXPECT_TRUE(throws(Kind::kFailed, [&] { pair.on_gpu({}, many); }, {"--slot-bytes"})) << bytes;
    EXPECT_TRUE(pair.agree({}, {5})) << bytes;
  }
}

TEST_F(GpuSampler, FindsNeighboursAtOffsetsPast32Bits) {
  // Node 0's row is 2^32 - 1 zeros that are never read, so on the host they take no memory. A GPU
  // pins them all.
  constexpr std::uint64_t kHuge = UINT32_MAX;
  const Pinnable<EdgeOffset> offsets({0, kHuge, kHuge + 40, kHuge + 43, kHuge + 43});
  const std::uint64_t bytes = offsets.values().back() * sizeof(NodeId);
  if (gpu::torch_device() != "cpu" && available_memory().bytes < 2 * bytes)
    GTEST_SKIP() << "it pins 17 GB";
  const HugeBuffer memory(bytes, "a test");
  const std::span neighbors = memory.as<NodeId>();
  for (std::uint64_t e = kHuge; e < neighbors.size(); ++e) neighbors[e] = 1 + e % 3;

  const Graph graph{offsets.values(), neighbors};
  const Fanout fanout{7, 7};
  const std::vector<NodeId> seeds{2, 1};
  const HugeBuffer slot(4096, "a test");
  const auto sampler = make_gpu_sampler({{graph},
                                         GraphLocation::kHost,
                                         {fanout},
                                         bound_plain_batch(2, {fanout}, 4, neighbors.size()),
                                         slot.as<std::byte>(),
                                         warn});
  ASSERT_TRUE(sampler);
  const std::size_t size = sampler->sample({}, seeds, slot.as<std::byte>());
  CpuSampler cpu({graph}, {fanout, 0});
  EXPECT_TRUE(std::ranges::equal(slot.as<std::byte>().first(size), TestBatch(cpu, seeds).bytes));
}

}  // namespace
}  // namespace millrace
