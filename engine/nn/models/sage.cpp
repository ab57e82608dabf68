#include <cmath>

#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GraphSAGE (Hamilton et al. 2017), as PyG's `SAGEConv` computes it and starts it.
class SageLayer final : public Layer {
 public:
  SageLayer(const ModelShape& shape, std::uint64_t index, Parameters& parameters)
      : Layer(shape, index, parameters),
        reduce_(shape.reduce),
        weight_(parameters.add({2 * inputs(), outputs()}, 1 / std::sqrt(inputs()))),
        bias_(parameters.add({outputs()}, 1 / std::sqrt(inputs()))) {
    publish("lin_l.weight", weight_.narrow(0, 0, inputs()).t());
    publish("lin_l.bias", bias_);
    publish("lin_r.weight", weight_.narrow(0, inputs(), inputs()).t());
  }

  std::vector<DenseInput> gather(const LayerInput& in) const override {
    return {in.context->aggregate_for_dense(in.source, in.block, reduce_, /*with_self=*/true)};
  }

  at::Tensor combine(const LayerInput& in, const std::vector<DenseInput>& gathered) const override {
    return end(in, gathered[0], weight_, bias_);
  }

 private:
  Reduce reduce_;
  at::Tensor weight_;  ///< The neighbours' weights above the node's own, so one product does both.
  at::Tensor bias_;
};

}  // namespace

std::unique_ptr<Layer> make_sage_layer(const ModelShape& shape, std::uint64_t index,
                                       Parameters& parameters) {
  return std::make_unique<SageLayer>(shape, index, parameters);
}

}  // namespace millrace
