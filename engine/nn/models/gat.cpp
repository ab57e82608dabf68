#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GAT (Veličković et al. 2018), as PyG's `GAT` has it: the heads stand side by side, and in the
/// last layer are averaged. Each head's product comes after its sum and not before, so it is taken
/// once for a destination and not for each source. The scores need only its weight times its
/// attention vectors.
class GatLayer final : public Layer {
 public:
  GatLayer(const ModelShape& shape, std::uint64_t index, Parameters& parameters)
      : Layer(shape, index, parameters),
        heads_(static_cast<std::int64_t>(shape.heads)),
        width_(is_last() ? outputs() : outputs() / heads_),
        weight_(parameters.add({heads_, inputs(), width_}, glorot(inputs(), heads_ * width_))),
        attention_(parameters.add({2, heads_, width_}, glorot(heads_, width_))),
        bias_(parameters.add({outputs()}, 0)) {
    publish("att_src", attention_.narrow(0, 0, 1));
    publish("att_dst", attention_.narrow(0, 1, 1));
    publish("bias", bias_);
    publish("lin.weight", weight_.mT(), {heads_ * width_, inputs()});
  }

  std::vector<DenseInput> gather(const LayerInput& in) const override {
    // Not a matrix product, which a GPU might round to TF32.
    const at::Tensor queries =
        weight_.mul(attention_.unsqueeze(2)).sum(3).view({2 * heads_, inputs()});
    return {in.context->attend_for_dense(in.source, in.block, queries,
                                         {in.dropout.rate, in.dropout.random.at(UINT32_MAX)})};
  }

  at::Tensor combine(const LayerInput& in, const std::vector<DenseInput>& gathered) const override {
    const at::Tensor stacked = weight_.view({heads_ * inputs(), width_});
    return end(in, gathered[0], is_last() ? stacked.div(heads_) : stacked, bias_);
  }

 private:
  std::int64_t heads_;
  std::int64_t width_;  ///< Of one head.
  at::Tensor weight_;
  at::Tensor attention_;
  at::Tensor bias_;
};

}  // namespace

std::unique_ptr<Layer> make_gat_layer(const ModelShape& shape, std::uint64_t index,
                                      Parameters& parameters) {
  return std::make_unique<GatLayer>(shape, index, parameters);
}

}  // namespace millrace
