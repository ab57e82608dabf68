#include <cmath>

#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GraphSAGE (Hamilton et al. 2017), with the arithmetic and the initialisation of PyG's
/// `SAGEConv`.
void describe_sage(Layer& layer) {
  const std::int64_t inputs = layer.inputs();
  const double bound = 1 / std::sqrt(inputs);
  // The neighbours' weights lie above the node's own, so one product does both.
  const auto weight = layer.parameter({2 * inputs, layer.outputs()}, bound);
  const auto bias = layer.parameter({layer.outputs()}, bound);
  layer.save_as("convs.{}.lin_l.weight", layer.transpose(layer.narrow(weight, 0, inputs)));
  layer.save_as("convs.{}.lin_l.bias", bias);
  layer.save_as("convs.{}.lin_r.weight", layer.transpose(layer.narrow(weight, inputs, inputs)));

  const auto rows = layer.aggregate(Layer::input(), layer.model().reduce, /*with_self=*/true);
  layer.end_with_dense(rows, weight, bias);
}

}  // namespace

const ModelType kSage{
    .name = "sage", .title = "GraphSAGE", .describe = describe_sage, .has_aggregation = true};

}  // namespace millrace
