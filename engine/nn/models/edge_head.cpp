#include <cmath>

#include "engine/nn/layer.h"

namespace millrace {

/// Two dense layers over the rows of an edge's source and target, and its own features.
void describe_edge_head(Layer& layer) {
  std::vector<Layer::Part> parts;
  for (const Layer::Incoming& end : layer.incoming()) parts.push_back({end.sources, end.relation});
  if (layer.inputs() > 0) parts.push_back({Layer::input()});
  const auto linear = [&](const std::string& name, Layer::Value rows, std::int64_t outputs,
                          Layer::Activation activation) {
    const double bound = 1 / std::sqrt(layer.width(rows));
    const auto weight = layer.parameter({layer.width(rows), outputs}, bound);
    const auto bias = layer.parameter({outputs}, bound);
    layer.save_as(name + ".weight", layer.transpose(weight));
    layer.save_as(name + ".bias", bias);
    return layer.dense(rows, weight, bias, activation);
  };
  const auto hidden =
      linear("head.0", layer.join(parts), static_cast<std::int64_t>(layer.model().hidden),
             Layer::Activation::kRelu);
  linear("head.2", hidden, layer.outputs(), Layer::Activation::kNone);
}

}  // namespace millrace
