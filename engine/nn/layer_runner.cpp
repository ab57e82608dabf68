#include "engine/nn/layer_runner.h"

#include <ATen/core/grad_mode.h>

#include "engine/nn/backend.h"
#include "engine/nn/context.h"
#include "engine/nn/model.h"
#include "engine/nn/torch_errors.h"

namespace millrace {

struct LayerRunner::State {
  State(const LearnerConfig& config, const LearnerData& data)
      : backend(make_backend(config, data)), model(config.shape, 0, backend->context().device()) {}

  /// `compute` takes the context, the batch on its device, and a function to call once it has
  /// gathered its rows.
  std::span<const float> run(const Batch& batch, const auto& compute) {
    return with_torch_errors([&] {
      const at::NoGradGuard no_gradients;
      outputs.reset();
      backend->context().reset();
      DeviceBatch there;
      backend->begin(batch, {}, {.seeds = batch.seeds().size()}, there);
      const at::Tensor rows = compute(backend->context(), there, [&] { backend->end_gather(); });
      there.sums.zero_();
      backend->end_forward();
      backend->end();
      backend->take_scores(0);
      outputs = rows.to(at::kCPU, at::kFloat);
      return std::span(outputs.const_data_ptr<float>(), outputs.numel());
    });
  }

  std::unique_ptr<Backend> backend;
  Model model;
  at::Tensor outputs;
};

LayerRunner::LayerRunner(const LearnerConfig& config, const LearnerData& data,
                         const SafetensorsFile& weights, std::size_t layers)
    : state_(with_torch_errors([&] { return std::make_unique<State>(config, data); })) {
  with_torch_errors([&] { state_->model.load(weights, layers); });
}

LayerRunner::~LayerRunner() = default;

std::span<const float> LayerRunner::run_layer(const Batch& batch, std::size_t layer,
                                              std::uint32_t table) {
  return state_->run(batch, [&](Context& context, const DeviceBatch& there, const auto& gathered) {
    return state_->model.apply(layer, table,
                               {&context, there.sources(), &there.batch, 0, kNoDropout}, gathered);
  });
}

std::span<const float> LayerRunner::run_layers(const Batch& batch, std::size_t layers) {
  return state_->run(batch, [&](Context& context, const DeviceBatch& there, const auto& gathered) {
    return state_->model.forward(context, there.sources(), there.batch, kNoDropout, gathered,
                                 layers);
  });
}

std::span<const float> LayerRunner::score_pairs(const Batch& batch) {
  return state_->run(batch, [&](Context& context, const DeviceBatch& there, const auto& gathered) {
    gathered();
    return state_->model.score_pairs(context, there.batch);
  });
}

}  // namespace millrace
