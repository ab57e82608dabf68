#include "engine/nn/layer_runner.h"

#include <ATen/core/grad_mode.h>

#include "engine/nn/backend.h"
#include "engine/nn/context.h"
#include "engine/nn/model.h"
#include "engine/nn/torch_errors.h"

namespace millrace {

struct LayerRunner::State {
  State(const LearnerConfig& config, const LearnerData& data, std::size_t its_layer,
        std::uint32_t its_table)
      : backend(make_backend(config, data)),
        model(config.shape, 0, backend->context().device()),
        layer(its_layer),
        table(its_table) {}

  std::unique_ptr<Backend> backend;
  Model model;
  std::size_t layer;
  std::uint32_t table;
  at::Tensor outputs;
};

LayerRunner::LayerRunner(const LearnerConfig& config, const LearnerData& data,
                         const SafetensorsFile& weights, std::size_t layer, std::uint32_t table)
    : state_(
          with_torch_errors([&] { return std::make_unique<State>(config, data, layer, table); })) {
  with_torch_errors([&] { state_->model.load(weights, layer + 1); });
}

LayerRunner::~LayerRunner() = default;

std::span<const float> LayerRunner::run(const Batch& batch) {
  return with_torch_errors([&] {
    const at::NoGradGuard no_gradients;
    Backend& backend = *state_->backend;
    state_->outputs.reset();
    backend.context().reset();
    DeviceBatch there;
    backend.begin(batch, {}, {.seeds = batch.seeds().size()}, there);
    const LayerInput in{&backend.context(), there.sources(), &there.batch, 0, kNoDropout};
    const at::Tensor outputs =
        state_->model.apply(state_->layer, state_->table, in, [&] { backend.end_gather(); });
    there.sums.zero_();
    backend.end_forward();
    backend.end();
    backend.take_scores(0);
    state_->outputs = outputs.to(at::kCPU, at::kFloat);
    return std::span(state_->outputs.const_data_ptr<float>(), state_->outputs.numel());
  });
}

}  // namespace millrace
