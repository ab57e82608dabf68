#include <cmath>
#include <utility>

#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GraphSAGE (Hamilton et al. 2017), with the arithmetic and the initialisation of PyG's
/// `SAGEConv`. With several relations it is R-GCN (Schlichtkrull et al. 2018), as PyG's `to_hetero`
/// makes it. One product takes each relation's aggregate, that of any edge features, the
/// node's own row and any history, side by side.
void describe_sage(Layer& layer) {
  std::vector<Layer::Part> parts;
  for (const Layer::Incoming& from : layer.incoming()) {
    parts.push_back({from.sources, from.relation, layer.model().reduce});
    if (from.edges != Layer::Value::kNone)
      parts.push_back({from.edges, from.relation, layer.model().reduce});
  }
  parts.push_back({Layer::input()});
  const auto history = layer.history();
  if (history != Layer::Value::kNone) parts.push_back({history});
  const auto rows = layer.join(parts);

  const std::int64_t unread = layer.labelled_embedding();
  const double bound = 1 / std::sqrt(static_cast<double>(layer.width(rows) - unread) / 2);
  const auto weight = layer.parameter({layer.width(rows) - unread, layer.outputs()}, bound);
  const auto bias = layer.parameter({layer.outputs()}, bound);
  std::int64_t used = 0;
  const auto weight_of = [&](Layer::Value input, std::int64_t less = 0) {
    const std::int64_t first = std::exchange(used, used + layer.width(input) - less);
    return layer.transpose(layer.narrow(weight, first, used - first));
  };
  for (const Layer::Incoming& from : layer.incoming()) {
    layer.save_as(from, "convs.{}.lin_l.weight", weight_of(from.sources));
    if (from.edges != Layer::Value::kNone)
      layer.save_as(from, "convs.{}.lin_edge.weight", weight_of(from.edges));
  }
  layer.save_as_sum("convs.{}.lin_l.bias", bias);
  layer.save_as_sum("convs.{}.lin_r.weight", weight_of(Layer::input(), unread));

  if (history != Layer::Value::kNone)
    layer.save_as("convs.{}.lin_history.weight", weight_of(history));
  layer.end_with_dense(rows, unread > 0 ? layer.pad(weight, unread) : weight, bias);
}

}  // namespace

const ModelType kSage{.name = "sage",
                      .title = "GraphSAGE",
                      .describe = describe_sage,
                      .describe_typed = describe_sage,
                      .has_aggregation = true};

}  // namespace millrace
