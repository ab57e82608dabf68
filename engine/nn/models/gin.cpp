#include <cmath>

#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GIN (Xu et al. 2019) with epsilon 0, as PyG's `GIN` with `jk="last"`. Two dense layers take the
/// sum of a node's row and its neighbours'. Every layer is as wide as the hidden ones, and a
/// further product makes the outputs, since a ReLU as narrow as those would lose too much.
void describe_gin(Layer& layer) {
  using enum Layer::Activation;
  const auto hidden = static_cast<std::int64_t>(layer.model().hidden);
  const auto linear = [&](const std::string& name, std::int64_t inputs, std::int64_t outputs) {
    const auto weight = layer.parameter({inputs, outputs}, 1 / std::sqrt(inputs));
    const auto bias = layer.parameter({outputs}, 1 / std::sqrt(inputs));
    layer.save_as(name + ".weight", layer.transpose(weight));
    layer.save_as(name + ".bias", bias);
    return std::pair(weight, bias);
  };
  const auto activated = [&](auto rows, auto product, const std::string& norm, auto activation) {
    if (!layer.model().layer_norm)
      return layer.dense(rows, product.first, product.second, activation);
    rows = layer.dense(rows, product.first, product.second);
    return layer.finish(rows, Layer::Value::kNone, layer.layer_norm(norm, hidden), activation);
  };
  layer.save_as("convs.{}.eps", layer.zeros({1}));
  const auto first = linear("convs.{}.nn.lins.0", layer.inputs(), hidden);
  auto last = linear("convs.{}.nn.lins.1", hidden, hidden);

  const auto neighbors = layer.aggregate(Layer::input(), Reduce::kSum);
  auto rows =
      activated(layer.add(neighbors, layer.own_rows()), first, "convs.{}.nn.norms.0", kRelu);
  if (layer.is_last()) {
    rows = activated(rows, last, "norms.{}", kReluAndDropout);
    last = linear("lin", hidden, layer.outputs());
  }
  layer.end_with_dense(rows, last.first, last.second);
}

}  // namespace

const ModelType kGin{
    .name = "gin", .title = "GIN", .describe = describe_gin, .edge_values = EdgeValues::kSum};

}  // namespace millrace
