#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GCN (Kipf and Welling 2017), as PyG's `GCNConv`. The block has the self-loops and the whole
/// graph's normalisation. Summing comes before the product, since there are fewer sums than
/// sources.
class GcnLayer final : public Layer {
 public:
  GcnLayer(const ModelShape& shape, std::uint64_t index, Parameters& parameters)
      : Layer(shape, index, parameters),
        weight_(parameters.add({inputs(), outputs()}, glorot(inputs(), outputs()))),
        bias_(parameters.add({outputs()}, 0)) {
    publish("bias", bias_);
    publish("lin.weight", weight_.t());
  }

  std::vector<DenseInput> gather(const LayerInput& in) const override {
    return {
        in.context->aggregate_for_dense(in.source, in.block, Reduce::kSum, /*with_self=*/false)};
  }

  at::Tensor combine(const LayerInput& in, const std::vector<DenseInput>& gathered) const override {
    return end(in, gathered[0], weight_, bias_);
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
};

}  // namespace

std::unique_ptr<Layer> make_gcn_layer(const ModelShape& shape, std::uint64_t index,
                                      Parameters& parameters) {
  return std::make_unique<GcnLayer>(shape, index, parameters);
}

}  // namespace millrace
