#include "engine/nn/graph_sage.h"

#include <cmath>

namespace millrace {

GraphSage::GraphSage(const ModelShape& shape, Parameters& parameters) {
  for (std::uint64_t layer = 0; layer < shape.layers; ++layer) {
    const auto inputs = static_cast<std::int64_t>(shape.inputs(layer));
    const auto outputs = static_cast<std::int64_t>(shape.outputs(layer));
    const double bound = 1 / std::sqrt(inputs);  // As PyG's Linear starts.
    layers_.push_back({.weight = parameters.add({2 * inputs, outputs}, bound),
                       .bias = parameters.add({outputs}, bound)});
  }
}

at::Tensor GraphSage::forward(Context& context, const Batch& batch, const at::Tensor& gathered,
                              const Dropout& dropout) const {
  at::Tensor h = gathered;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (i > 0) h = context.mean_and_self(h, batch.blocks[i]);
    std::optional<Dropout> activation;
    if (i + 1 < layers_.size()) activation = {dropout.rate, dropout.random.at(i)};
    h = context.dense(h, layers_[i].weight, layers_[i].bias, activation);
  }
  return h;
}

std::vector<std::pair<std::string, at::Tensor>> GraphSage::state_dict() const {
  std::vector<std::pair<std::string, at::Tensor>> weights;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const std::string prefix = "convs." + std::to_string(i);
    const auto add = [&](const char* name, const at::Tensor& tensor) {
      weights.emplace_back(prefix + name,
                           tensor.detach().cpu().clone(at::MemoryFormat::Contiguous));
    };
    const std::vector<at::Tensor> halves = layers_[i].weight.t().chunk(2, /*dim=*/1);
    add(".lin_l.weight", halves[0]);
    add(".lin_l.bias", layers_[i].bias);
    add(".lin_r.weight", halves[1]);
  }
  return weights;
}

}  // namespace millrace
