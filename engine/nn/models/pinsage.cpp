#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// PinSAGE (Ying et al. 2018). The neighbours pass through a dense layer of their own and are
/// averaged by their visits. A hidden layer's rows are then scaled to length 1.
void describe_pinsage(Layer& layer) {
  const std::int64_t inputs = layer.inputs();
  const std::int64_t outputs = layer.outputs();
  const auto hidden = static_cast<std::int64_t>(layer.model().hidden);
  const auto message_weight = layer.parameter({inputs, hidden}, Layer::glorot(inputs, hidden));
  const auto message_bias = layer.parameter({hidden}, 0);
  // The neighbours' weights lie above the node's own.
  const auto weight =
      layer.parameter({hidden + inputs, outputs}, Layer::glorot(hidden + inputs, outputs));
  const auto bias = layer.parameter({outputs}, 0);
  layer.save_as("convs.{}.Q.weight", layer.transpose(message_weight));
  layer.save_as("convs.{}.Q.bias", message_bias);
  layer.save_as("convs.{}.W.weight", layer.transpose(weight));
  layer.save_as("convs.{}.W.bias", bias);

  const auto sources = layer.source_rows();
  const auto own = layer.own_rows();
  const auto messages =
      layer.dense(sources, message_weight, message_bias, Layer::Activation::kRelu);
  const auto pooled =
      layer.dense(layer.aggregate(messages, Reduce::kMean), layer.narrow(weight, 0, hidden), bias);
  layer.end(pooled, layer.dense(own, layer.narrow(weight, hidden, inputs), layer.zeros({outputs})),
            NormKind::kLength);
}

}  // namespace

// The defaults are GNNLab's.
const ModelType kPinSage{.name = "pinsage",
                         .title = "PinSAGE",
                         .describe = describe_pinsage,
                         .defaults = "sample_type=random_walk fanout=5,5,5"};

}  // namespace millrace
