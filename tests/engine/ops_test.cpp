#include <ATen/Context.h>
#include <ATen/Version.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>

#include <numeric>

#include "base/arithmetic.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/sparse_input.h"
#include "tests/engine/gradients.h"
#include "tests/support/errors.h"
#include "tests/support/graphs.h"
#include "tests/support/vector_targets.h"

namespace millrace {
namespace {

using twin::close;

void expect_all_close(const Tensors& actual, const Tensors& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
}

/// Multiples of 1/8, whose products and sums are exact, so that both sides agree on which
/// activations are positive.
at::Tensor eighths(at::IntArrayRef shape) {
  return at::randint(-8, 9, shape, at::kFloat).div(8);
}

/// oneDNN runs the calls for AMX on any CPU with AVX-512, with the instructions that it has.
std::vector<std::pair<Precision, Bf16Unit>> arithmetics() {
  std::vector all{std::pair(Precision::kF32, Bf16Unit::kNone),
                  std::pair(Precision::kBf16, Bf16Unit::kNone),
                  std::pair(Precision::kBf16, Bf16Unit::kVectors)};
  if (at::get_cpu_capability() == "AVX512") all.emplace_back(Precision::kBf16, Bf16Unit::kAmx);
  return all;
}

void check_dense(std::int64_t rows, std::int64_t in, std::int64_t out,
                 const std::optional<Dropout>& activation) {
  const Tensors inputs{eighths({rows, in}), eighths({in, out}), eighths({out})};
  // Eighths are exact in bf16 too, as is this once dropout has scaled it.
  const at::Tensor upstream = eighths({rows, out}).div(activation ? activation->scale() : 1);
  const Tensors expected = values_and_gradients(inputs, upstream, [&](const Tensors& x) {
    return twin::dense(x[0], x[1], x[2], activation);
  });
  for (const int threads : {1, 3}) {
    for (const auto& [precision, unit] : arithmetics()) {
      SCOPED_TRACE(fmt::format("{}x{}x{}, {} on unit {}, {} threads", rows, in, out,
                               name_of(precision), static_cast<int>(unit), threads));
      CpuContext context(threads, precision, 64 * kMiB, unit);
      expect_all_close(values_and_gradients(inputs, upstream,
                                            [&](const Tensors& x) {
                                              return context.dense(x[0], x[1], x[2], activation);
                                            }),
                       expected);
    }
  }
}

class Ops : public testing::Test {
 protected:
  void SetUp() override { at::manual_seed(1); }

  std::mt19937 generator{1};
  Random random{3, Purpose::kDropout};
};

TEST_F(Ops, DenseMatchesItsTwinInValuesAndGradients) {
  for_each_vector_target([&] {
    for (const auto& activation : {std::optional<Dropout>(), {{0, random}}, {{0.4, random}}}) {
      check_dense(1, 1, 1, activation);
      check_dense(192, 32, 16, activation);
      check_dense(193, 7, 47, activation);
      check_dense(4000, 200, 65, activation);
    }
  });
}

/// Rounding to bf16 moves a value by a share of up to 2^-8. With all terms positive no ReLU changes
/// sides, and a result that n roundings lead to is within (1 + 2^-8)^n - 1 of f32's. The output and
/// the second weight's gradient have the most: five.
TEST_F(Ops, TwoLayersInBf16AreWithinTheBoundThatTheirRoundingsGive) {
  const TestGraph graph = TestGraph::random(900, 12, generator);
  std::vector<NodeId> seeds(131);
  std::iota(seeds.begin(), seeds.end(), 0);
  CpuSampler sampler({graph.view()}, {{4, 8}, 0});
  const TestBatch batch(sampler, seeds);
  const auto positive = [](at::IntArrayRef shape) { return at::randn(shape).abs(); };
  const at::Tensor table = positive({900, 37});
  const Source features{{static_cast<std::byte*>(table.data_ptr()), 37}, batch.view.nodes[0]};
  const Tensors parameters{positive({74, 141}), positive({141}), positive({282, 9}), positive({9})};
  const at::Tensor upstream = positive({131, 9});
  for (const double rate : {0.0, 0.8}) {
    const auto results = [&](Precision precision, Bf16Unit unit) {
      CpuContext context(2, precision, 64 * kMiB, unit);
      const auto rows = [&](const Source& source, std::size_t layer) {
        return context.aggregate_for_dense(source, batch.view.blocks[layer], Reduce::kMean, true);
      };
      return values_and_gradients(parameters, upstream, [&](const Tensors& x) {
        const Source hidden =
            context.dense_for_aggregate(rows(features, 0), x[0], x[1], {rate, random});
        EXPECT_EQ(hidden.hidden.itemsize(), unit == Bf16Unit::kNone ? 4U : 2U);
        return context.dense(rows(hidden, 1), x[2], x[3], {});
      });
    };
    const Tensors exact = results(Precision::kF32, Bf16Unit::kNone);
    for (const auto& [precision, unit] : arithmetics()) {
      const Tensors rounded = results(precision, unit);
      for (std::size_t i = 0; i < exact.size(); ++i)
        EXPECT_TRUE(rounded[i].allclose(exact[i], std::pow(1 + 0x1p-8, 5) - 1, 0)) << i;
      EXPECT_EQ(rounded[0].equal(exact[0]), precision == Precision::kF32);
    }
  }
}

/// Whole rows of zeros among them, and one of none.
at::Tensor mostly_zeros(std::int64_t rows, std::int64_t width) {
  const at::Tensor values = at::randn({rows, width});
  at::Tensor result = values.mul(at::randint(0, 40, values.sizes(), at::kFloat).eq(0));
  result[1].copy_(values[1]);
  result[2].zero_();
  return result;
}

bool is_sparse_input(const at::Tensor& input) {
  return has_sparse_input({input, at::zeros({input.size(1), 3}), at::zeros({input.size(0), 3}), {}},
                          nullptr);
}

TEST_F(Ops, OnlyWideFeaturesThatAreMostlyZeroCountAsSparse) {
  EXPECT_TRUE(is_sparse_input(mostly_zeros(100, 300)));
  EXPECT_FALSE(is_sparse_input(mostly_zeros(100, 200)));
  EXPECT_FALSE(is_sparse_input(at::randn({100, 300}).relu()));
  EXPECT_FALSE(is_sparse_input(mostly_zeros(100, 300).requires_grad_()));
}

/// Two layers with a mean between, so that the first one's gradient is deferred if
/// `only_aggregated`. An input that needs a gradient takes the full product.
void check_sparse_input(const Block& block, const at::Tensor& input, std::int64_t width,
                        const std::optional<Dropout>& activation, bool only_aggregated) {
  const Tensors parameters{at::randn({input.size(1), width}), at::randn({width})};
  const at::Tensor upstream = at::randn({static_cast<std::int64_t>(block.destinations()), width});
  const auto results = [&](int threads, bool full_product) {
    CpuContext context(threads, Precision::kF32, 64 * kMiB);
    Tensors copies = values_and_gradients(parameters, upstream, [&](const Tensors& x) {
      const at::Tensor rows = input.clone().requires_grad_(full_product);
      return context.aggregate({.hidden = context.dense(rows, x[0], x[1], activation),
                                .only_aggregated = only_aggregated},
                               block, Reduce::kMean, false);
    });
    context.reset();  // Throws if a gradient would outlive the workspace.
    return copies;
  };
  ASSERT_TRUE(is_sparse_input(input));
  const Tensors full = results(1, /*full_product=*/true);
  const Tensors sparse = results(1, /*full_product=*/false);
  EXPECT_TRUE(sparse[0].equal(full[0]));
  expect_all_close(sparse, full);
  const Tensors threaded = results(3, /*full_product=*/false);
  for (std::size_t i = 0; i < sparse.size(); ++i) EXPECT_TRUE(threaded[i].equal(sparse[i])) << i;
}

TEST_F(Ops, SparseFeaturesGiveTheFullProductsValuesAndGradients) {
  const TestGraph graph = TestGraph::random(2000, 12, generator);
  std::vector<NodeId> seeds(200);
  std::iota(seeds.begin(), seeds.end(), 0);
  CpuSampler sampler({graph.view()}, {{1, 8}, 0});
  const TestBatch batch(sampler, seeds);
  const std::int64_t rows = std::ssize(batch.view.nodes[0]);
  ASSERT_TRUE(rows > 300 && rows < 1433) << rows;
  for_each_vector_target([&] {
    check_sparse_input(batch.view.blocks[1], mostly_zeros(rows, 257), 47, {}, false);
    check_sparse_input(batch.view.blocks[1], mostly_zeros(rows, 300), 7, {{0, random}}, true);
    check_sparse_input(batch.view.blocks[1], mostly_zeros(rows, 1433), 64, {{0.4, random}}, true);
  });
}

TEST_F(Ops, AJoinThatComputesOnlyWhatDropoutKeepsGivesTheFullProductsValuesAndGradients) {
  const TestGraph graph = TestGraph::random(900, 12, generator);
  std::vector<NodeId> seeds(200);
  std::iota(seeds.begin(), seeds.end(), 0);
  CpuSampler sampler({graph.view()}, {{1, 8}, 0});
  const TestBatch batch(sampler, seeds);
  const Block& block = batch.view.blocks[1];
  const Tensors inputs{at::randn({std::ssize(batch.view.nodes[0]), 301}), at::randn({602, 70}),
                       at::randn({70})};
  const at::Tensor upstream = at::randn({200, 70});
  const Dropout dropout{0.5, random};
  const Tensors expected = values_and_gradients(inputs, upstream, [&](const Tensors& x) {
    return twin::dense(twin::mean_and_self(x[0], block, at::arange(200, at::kLong)), x[1], x[2],
                       dropout);
  });
  for_each_vector_target([&] {
    CpuContext context(2, Precision::kF32, 64 * kMiB);
    expect_all_close(
        values_and_gradients(
            inputs, upstream,
            [&](const Tensors& x) {
              const Source source{.hidden = x[0]};
              return context.dense(
                  context.join_for_dense({{source, block}, context.own_part(source, 200)}), x[1],
                  x[2], dropout);
            }),
        expected);
  });
}

TEST_F(Ops, BranchesThatRunSideBySideEachDeferTheirGradientAndGetTheSameBits) {
  const TestGraph graph = TestGraph::random(900, 12, generator);
  std::vector<NodeId> seeds(100);
  std::iota(seeds.begin(), seeds.end(), 0);
  CpuSampler sampler({graph.view()}, {{1, 8}, 0});
  const TestBatch batch(sampler, seeds);
  const std::int64_t rows = std::ssize(batch.view.nodes[0]);
  const Tensors inputs{at::randn({rows, 9}), at::randn({9, 20}), at::randn({20}),
                       at::randn({rows, 5}), at::randn({5, 20}), at::randn({20})};
  const at::Tensor upstream = at::randn({100, 20});
  // The workspace that a pass uses shows whether the two gradients were stored.
  const auto results = [&](bool only_aggregated, std::uint64_t& used) {
    CpuContext context(2, Precision::kF32, 64 * kMiB);
    const std::byte* const start = context.array<std::byte>(0).data();
    Tensors copies = values_and_gradients(inputs, upstream, [&](const Tensors& x) {
      const at::Tensor first = context.dense(x[0], x[1], x[2], {{0.3, random}});
      const at::Tensor second = context.dense(x[3], x[4], x[5], {{0.3, random.at(1)}});
      const auto mean = [&](const at::Tensor& hidden) {
        return context.aggregate({.hidden = hidden, .only_aggregated = only_aggregated},
                                 batch.view.blocks[1], Reduce::kMean, false);
      };
      const at::Tensor of_first = mean(first);
      return context.finish(of_first, mean(second), {}, {});
    });
    used = context.array<std::byte>(0).data() - start;
    return copies;
  };
  std::uint64_t stored_bytes = 0;
  std::uint64_t deferred_bytes = 0;
  const Tensors stored = results(/*only_aggregated=*/false, stored_bytes);
  const Tensors deferred = results(/*only_aggregated=*/true, deferred_bytes);
  for (std::size_t i = 0; i < stored.size(); ++i) EXPECT_TRUE(deferred[i].equal(stored[i])) << i;
  EXPECT_GE(stored_bytes - deferred_bytes, 2 * rows * 20 * sizeof(float));
}

TEST_F(Ops, SparseRowsGatheredWithinTheProductGiveWhatTheyDoGatheredFirst) {
  const TestGraph graph = TestGraph::random(900, 12, generator);
  CpuSampler sampler({graph.view()}, {{3}, 0});
  std::vector<NodeId> seeds(203);
  std::iota(seeds.begin(), seeds.end(), 600);
  const TestBatch batch(sampler, seeds);
  const at::Tensor table = mostly_zeros(900, 400);
  const Source source{{static_cast<std::byte*>(table.data_ptr()), 400}, batch.view.nodes[0]};
  CpuContext context(2, Precision::kF32, 64 * kMiB);
  const Tensors parameters{at::randn({800, 20}), at::randn({20})};
  const at::Tensor upstream = at::randn({203, 20});
  const at::Tensor rows = context.aggregate(source, batch.view.blocks[0], Reduce::kMean, true);
  ASSERT_TRUE(is_sparse_input(rows));
  expect_all_close(values_and_gradients(parameters, upstream,
                                        [&](const Tensors& x) {
                                          return context.dense(context.aggregate_for_dense(
                                                                   source, batch.view.blocks[0],
                                                                   Reduce::kMean, true),
                                                               x[0], x[1], {});
                                        }),
                   values_and_gradients(parameters, upstream, [&](const Tensors& x) {
                     return twin::dense(rows, x[0], x[1], {});
                   }));
}

TEST_F(Ops, ANanAmongSparseFeaturesReachesItsRowOfTheOutput) {
  for_each_vector_target([&] {
    for (const std::int64_t column : {5, 300}) {
      const at::Tensor input = mostly_zeros(100, 301);
      input[7][column].fill_(NAN);
      CpuContext context(1, Precision::kF32, kMiB);
      const at::Tensor nans = context.dense(input, at::ones({301, 4}), at::ones({4}), {}).isnan();
      EXPECT_TRUE(nans.any(1).equal(at::arange(100).eq(7)));
    }
  });
}

TEST_F(Ops, MeanAndSelfMatchesItsTwinInValuesAndGradients) {
  const TestGraph graph = TestGraph::random(2000, 12, generator);
  std::vector<NodeId> seeds(600);
  for (NodeId& seed : seeds) seed = generator() % 2000;
  CpuSampler sampler({graph.view()}, {{1, 8}, 0});
  const TestBatch batch(sampler, seeds);
  const Block& block = batch.view.blocks[1];
  for_each_vector_target([&] {
    for (const std::int64_t width : {1, 16, 37}) {
      const Tensors inputs{at::randn({std::ssize(batch.view.nodes[0]), width})};
      const at::Tensor upstream = at::randn({600, 2 * width});
      CpuContext context(2, Precision::kF32, 64 * kMiB);
      expect_all_close(values_and_gradients(inputs, upstream,
                                            [&](const Tensors& x) {
                                              return context.aggregate({.hidden = x[0]}, block,
                                                                       Reduce::kMean, true);
                                            }),
                       values_and_gradients(inputs, upstream, [&](const Tensors& x) {
                         return twin::mean_and_self(x[0], block, at::arange(600, at::kLong));
                       }));
    }
  });
}

TEST_F(Ops, GatheringMatchesItsTwinAndGivesTheSameBitsFromEveryStoreOfHalves) {
  const TestGraph graph = TestGraph::random(900, 12, generator);
  CpuSampler sampler({graph.view()}, {{5, 5}, 0});
  std::vector<NodeId> seeds(200);
  std::iota(seeds.begin(), seeds.end(), 700);
  const TestBatch batch(sampler, seeds);
  const Block& block = batch.view.blocks[0];
  const at::Tensor selves = twin::indices(batch.view.nodes[0]);
  const at::Tensor wide = at::randn({900, 100});
  const at::Tensor narrow = wide.to(at::kHalf);
  CpuContext context(2, Precision::kF32, 64 * kMiB);
  const auto gather = [&](const at::Tensor& table, FeatureType stored, FeatureType read_as) {
    return context.aggregate(
        {{static_cast<std::byte*>(table.data_ptr()), 100, stored, read_as}, batch.view.nodes[0]},
        block, Reduce::kMean, true);
  };
  using enum FeatureType;
  const at::Tensor from_halves = gather(narrow, kF16, kF16);
  EXPECT_TRUE(close(from_halves, twin::mean_and_self(narrow.to(at::kFloat), block, selves)));
  for_each_vector_target([&] {
    EXPECT_TRUE(close(gather(wide, kF32, kF32), twin::mean_and_self(wide, block, selves)));
    EXPECT_TRUE(gather(narrow, kF16, kF16).equal(from_halves));
    EXPECT_TRUE(gather(wide, kF32, kF16).equal(from_halves));
  });
}

TEST_F(Ops, ANodeWithoutNeighboursHasAZeroNeighbourTerm) {
  const at::Tensor features = at::ones({3, 5});
  // No edges at all; then an isolated seed, and the highest id isolated.
  for (const TestGraph& graph : {TestGraph({{}, {}, {}}), TestGraph({{}, {1}, {}})}) {
    CpuSampler sampler({graph.view()}, {{3}, 0});
    const TestBatch batch(sampler, {0, 2});
    CpuContext context(1, Precision::kF32, kMiB);
    const at::Tensor joined =
        context.aggregate({{static_cast<std::byte*>(features.data_ptr()), 5}, batch.view.nodes[0]},
                          batch.view.blocks[0], Reduce::kMean, true);
    EXPECT_TRUE(joined.equal(at::cat({at::zeros({2, 5}), at::ones({2, 5})}, 1)));
  }
}

TEST_F(Ops, DropoutDropsItsShareIndependently) {
  CpuContext context(1, Precision::kF32, 64 * kMiB);
  const auto dropped = [&](Random key) {
    return context
        .dense(at::zeros({4000, 1}), at::zeros({1, 256}), at::ones({256}), Dropout{0.3, key})
        .eq(0);
  };
  const auto share = [](const at::Tensor& mask) {
    return mask.to(at::kDouble).mean().item<double>();
  };
  const at::Tensor mask = dropped(random);
  EXPECT_NEAR(share(mask), 0.3, 0.002);
  EXPECT_NEAR(share(mask.logical_and(mask.roll(1, 0))), 0.09, 0.002);
  EXPECT_NEAR(share(mask.logical_and(mask.roll(1, 1))), 0.09, 0.002);
  EXPECT_NEAR(share(mask.logical_and(dropped(random.at(0)))), 0.09, 0.002);
}

TEST_F(Ops, TheWorkspaceIsNotReusedWhileATensorLivesInIt) {
  CpuContext context(1, Precision::kF32, kMiB);
  at::Tensor tensor = context.tensor({4});
  EXPECT_TRUE(throws(Kind::kFailed, [&] { context.reset(); }));
  const void* const first = tensor.data_ptr();
  tensor.reset();
  context.reset();
  EXPECT_EQ(context.tensor({4}).data_ptr(), first);
}

}  // namespace
}  // namespace millrace
