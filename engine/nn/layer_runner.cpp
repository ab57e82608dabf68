#include "engine/nn/layer_runner.h"

#include <ATen/core/grad_mode.h>

#include "engine/nn/backend.h"
#include "engine/nn/context.h"
#include "engine/nn/infer.h"
#include "engine/nn/model.h"
#include "engine/nn/torch_errors.h"

namespace millrace {

struct LayerRunner::State {
  State(const LearnerConfig& config, const LearnerData& data)
      : backend(make_backend(config, data)), model(config.shape, 0, backend->context().device()) {}

  std::span<const float> run(const Batch& batch, const auto& compute) {
    return infer(*backend, batch, outputs, compute);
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
    return state_->model
        .apply(layer, table, {&context, there.sources(), &there.batch, 0, kNoDropout}, gathered)
        .hidden;
  });
}

std::span<const float> LayerRunner::run_layers(const Batch& batch, std::size_t layers) {
  return state_->run(batch, [&](Context& context, const DeviceBatch& there, const auto& gathered) {
    return state_->model.forward(context, there.sources(), there.batch, kNoDropout, gathered,
                                 layers);
  });
}

std::span<const float> LayerRunner::score_pairs(const Batch& batch) {
  return infer_scores(*state_->backend, state_->model, batch, state_->outputs);
}

}  // namespace millrace
