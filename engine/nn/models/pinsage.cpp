#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// PinSAGE (Ying et al. 2018). The neighbours pass through a dense layer of their own and are
/// averaged by their visits. A hidden layer's rows are then scaled to length 1.
class PinSageLayer final : public Layer {
 public:
  PinSageLayer(const ModelShape& shape, std::uint64_t index, Parameters& parameters)
      : Layer(shape, index, parameters),
        hidden_(static_cast<std::int64_t>(shape.hidden)),
        message_weight_(parameters.add({inputs(), hidden_}, glorot(inputs(), hidden_))),
        message_bias_(parameters.add({hidden_}, 0)),
        weight_(
            parameters.add({hidden_ + inputs(), outputs()}, glorot(hidden_ + inputs(), outputs()))),
        bias_(parameters.add({outputs()}, 0)),
        no_bias_(bias_.detach().new_zeros({outputs()})) {
    publish("Q.weight", message_weight_.t());
    publish("Q.bias", message_bias_);
    publish("W.weight", weight_.t());
    publish("W.bias", bias_);
  }

  bool reads_once() const override { return false; }

  /// The rows of the sources, and of the destinations. A table gives one for each edge.
  std::vector<DenseInput> gather(const LayerInput& in) const override {
    return {
        in.source.hidden.defined() ? in.source.hidden
                                   : in.context->select(in.source, in.block.sources),
        in.context->leading_rows(in.source, static_cast<std::int64_t>(in.block.destinations()))};
  }

  at::Tensor combine(const LayerInput& in, const std::vector<DenseInput>& gathered) const override {
    Context& context = *in.context;
    Block block = in.block;
    if (!in.source.hidden.defined()) block.sources = context.iota(block.sources.size());
    const at::Tensor messages =
        context.dense(gathered[0], message_weight_, message_bias_, Dropout{0, in.dropout.random});
    const at::Tensor pooled =
        context.aggregate({.hidden = messages}, block, Reduce::kMean, /*with_self=*/false);
    return finish(in, context.dense(pooled, weight_.narrow(0, 0, hidden_), bias_, {}),
                  context.dense(gathered[1], weight_.narrow(0, hidden_, inputs()), no_bias_, {}),
                  RowNorm::kLength);
  }

 private:
  std::int64_t hidden_;
  at::Tensor message_weight_;
  at::Tensor message_bias_;
  at::Tensor weight_;  ///< The neighbours' weights above the node's own.
  at::Tensor bias_;
  at::Tensor no_bias_;
};

}  // namespace

std::unique_ptr<Layer> make_pinsage_layer(const ModelShape& shape, std::uint64_t index,
                                          Parameters& parameters) {
  return std::make_unique<PinSageLayer>(shape, index, parameters);
}

}  // namespace millrace
