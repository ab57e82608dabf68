#include <cmath>

#include "engine/nn/layer.h"

namespace millrace {

/// Two dense layers over a node's row, or over the rows of an edge's source and target and the
/// edge's own features.
void describe_head(Layer& layer) {
  std::vector<Layer::Part> parts;
  for (const Layer::Incoming& end : layer.incoming()) parts.push_back({end.sources, end.relation});
  if (const auto history = layer.history(); history != Layer::Value::kNone)
    parts.push_back({history});
  if (layer.inputs() > 0) parts.push_back({Layer::input()});
  const ModelShape& model = layer.model();
  const auto hidden =
      layer.linear("head.0", layer.join(parts), static_cast<std::int64_t>(model.hidden),
                   Layer::Activation::kRelu,
                   static_cast<std::int64_t>(model.topology.tables[layer.table()].hidden));
  layer.linear("head.2", hidden, layer.outputs(), Layer::Activation::kNone);
}

void describe_scorer(Layer& layer) {
  constexpr std::int64_t kWidth = 64;
  auto rows = layer.join({{Layer::input()}});
  for (const char* const name : {"scorer.0", "scorer.2"})
    rows = layer.linear(name, rows, kWidth, Layer::Activation::kRelu);
  layer.linear("scorer.4", rows, 1, Layer::Activation::kNone);
}

}  // namespace millrace
