#include <ATen/Context.h>
#include <ATen/ops/randn.h>

#include "engine/nn/cpu/context.h"
#include "engine/nn/cuda/context.h"
#include "tests/engine/gradients.h"
#include "tests/gpu/on_gpu.h"
#include "tests/support/graphs.h"

namespace millrace {
namespace {

/// Each operation on the GPU against the CPU's, which the other tests hold against plain ATen.
class GpuOps : public OnGpu {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    at::manual_seed(1);
  }

  /// The first input and the upstream gradient are activations, in the precision's type.
  template <class Operation>
  static void compare(const Tensors& inputs, const at::Tensor& upstream,
                      const Operation& operation) {
    CpuContext cpu(1, Precision::kF32, 64 * kMiB);
    const Tensors expected = values_and_gradients(
        inputs, upstream, [&](const Tensors& x) { return operation(cpu, x, false); });
    for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
      GpuContext gpu(precision, 64 * kMiB);
      const at::ScalarType type = precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat;
      Tensors there;
      for (const at::Tensor& input : inputs)
        there.push_back(input.to(gpu.device(), there.empty() ? type : at::kFloat));
      const Tensors actual =
          values_and_gradients(there, upstream.to(gpu.device(), type),
                               [&](const Tensors& x) { return operation(gpu, x, true); });
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(twin::close(actual[i].to(at::kCPU, at::kFloat), expected[i],
                                type == at::kFloat ? 1e-5 : 2e-2))
            << name_of(precision) << ", result " << i;
      }
    }
  }

  std::mt19937 generator{1};
};

TEST_F(GpuOps, DenseMatchesTheCpusInValuesAndGradients) {
  const Random random(3, Purpose::kDropout);
  // Whole numbers, whose sums even bf16 holds, so that both agree on which activations are
  // positive.
  const auto small = [](at::IntArrayRef shape) { return at::randint(-1, 2, shape, at::kFloat); };
  for (const auto& activation : {std::optional<Dropout>(), {{0, random}}, {{0.4, random}}}) {
    for (const auto& shape : {std::array<std::int64_t, 3>{1, 1, 1}, {193, 7, 47}, {700, 40, 300}}) {
      compare({small({shape[0], shape[1]}), small({shape[1], shape[2]}), small({shape[2]})},
              at::randn({shape[0], shape[2]}),
              [&](Context& context, const Tensors& x, bool /*on_gpu*/) {
                return context.dense(x[0], x[1], x[2], activation);
              });
    }
  }
}

TEST_F(GpuOps, MeanAndSelfMatchesTheCpusInValuesAndGradients) {
  for (const NodeId max_degree : {0, 12}) {
    const TestGraph graph = TestGraph::random(2000, max_degree, generator);
    std::vector<NodeId> seeds(600);
    for (NodeId& seed : seeds) seed = generator() % 2000;
    CpuSampler sampler({graph.view()}, {{1, 8}, 0});
    const TestBatch batch(sampler, seeds);
    const Uploaded copy(batch.bytes);
    const Batch there = batch.view.moved_to(copy.as().data());
    for (const std::int64_t width : {1, 4, 37, 300}) {
      compare({at::randn({std::ssize(batch.view.nodes[0]), width})}, at::randn({600, 2 * width}),
              [&](Context& context, const Tensors& x, bool on_gpu) {
                return context.aggregate({.hidden = x[0]}, (on_gpu ? there : batch.view).blocks[1],
                                         Reduce::kMean, true);
              });
    }
  }
}

TEST_F(GpuOps, GatherMatchesTheCpusInBothTypes) {
  constexpr std::int64_t kTableRows = 900;
  const TestGraph graph = TestGraph::random(kTableRows, 12, generator);
  CpuSampler sampler({graph.view()}, {{5, 5}, 0});
  const TestBatch batch(sampler, {0, 17, 899, 17, 450});
  const Uploaded copy(batch.bytes);
  const Batch there = batch.view.moved_to(copy.as().data());
  const auto bytes_of = [](const at::Tensor& tensor) {
    return std::span(static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes());
  };

  for (const FeatureType type : {FeatureType::kF32, FeatureType::kF16}) {
    for (const std::uint64_t width : {1, 100, 1433}) {
      const at::Tensor table = at::randn({kTableRows, static_cast<std::int64_t>(width)})
                                   .to(type == FeatureType::kF16 ? at::kHalf : at::kFloat);
      CpuContext cpu(1, Precision::kF32, 16 * kMiB);
      const at::Tensor expected =
          cpu.aggregate({{bytes_of(table).data(), width, type, type}, batch.view.nodes[0]},
                        batch.view.blocks[0], Reduce::kMean, true);

      const Uploaded rows(bytes_of(table));
      const RowTable store{rows.as().data(), width, type, type};
      for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
        GpuContext gpu(precision, 16 * kMiB);
        EXPECT_TRUE(
            twin::close(gpu.aggregate({store, there.nodes[0]}, there.blocks[0], Reduce::kMean, true)
                            .to(at::kCPU, at::kFloat),
                        expected, precision == Precision::kF32 ? 1e-6 : 4e-3))
            << name_of(type) << " x " << width << " in " << name_of(precision);
      }
    }
  }
}

}  // namespace
}  // namespace millrace
