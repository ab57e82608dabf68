#include <utility>

#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GAT (Veličković et al. 2018), as PyG's `GAT`: the heads are concatenated, and in the last layer
/// averaged. Each head's product comes after its sum, so it is taken once for a destination and not
/// for each source. The scores need only the head's weight times its attention vectors.
void describe_gat(Layer& layer) {
  const std::int64_t inputs = layer.inputs();
  const auto heads = static_cast<std::int64_t>(layer.model().heads);
  const std::int64_t width = layer.is_last() ? layer.outputs() : layer.outputs() / heads;
  const auto weight = layer.parameter({heads, inputs, width}, Layer::glorot(inputs, heads * width));
  const auto attention = layer.parameter({2, heads, width}, Layer::glorot(heads, width));
  const auto bias = layer.parameter({layer.outputs()}, 0);
  layer.save_as("convs.{}.att_src", layer.narrow(attention, 0, 1));
  layer.save_as("convs.{}.att_dst", layer.narrow(attention, 1, 1));
  layer.save_as("convs.{}.bias", bias);
  layer.save_as("convs.{}.lin.weight", layer.transpose(weight), {heads * width, inputs});

  const auto rows = layer.attend(
      layer.inner(weight, layer.view(attention, {2, heads, 1, width}), {2 * heads, inputs}));
  const auto stacked = layer.view(weight, {heads * inputs, width});
  layer.end_with_dense(rows, layer.is_last() ? layer.divide(stacked, heads) : stacked, bias);
}

/// R-GAT, as PyG's `to_hetero` makes it of a `GAT` with `residual=True` and no self-loops: a sum of
/// the relations' attention, and of a product of the node's own row. That product also takes the
/// mean of any edge features, and any history.
void describe_typed_gat(Layer& layer) {
  const std::int64_t inputs = layer.inputs();
  const std::int64_t outputs = layer.outputs();
  const auto heads = static_cast<std::int64_t>(layer.model().heads);
  const std::int64_t width = layer.is_last() ? outputs : outputs / heads;
  std::vector<Layer::Part> parts{{Layer::input()}};
  for (const Layer::Incoming& from : layer.incoming()) {
    if (from.edges != Layer::Value::kNone) parts.push_back({from.edges, from.relation});
  }
  const auto history = layer.history();
  if (history != Layer::Value::kNone) parts.push_back({history});
  const auto own = layer.join({parts.front()});
  const auto joined = parts.size() == 1 ? own : layer.join(parts);
  const auto root =
      layer.parameter({layer.width(joined), outputs}, Layer::glorot(layer.width(joined), outputs));
  const auto bias = layer.parameter({outputs}, 0);
  layer.save_as_sum("convs.{}.res.weight", layer.transpose(layer.narrow(root, 0, inputs)));
  layer.save_as_sum("convs.{}.bias", bias);
  if (history != Layer::Value::kNone) {
    layer.save_as("convs.{}.lin_history.weight",
                  layer.transpose(layer.narrow(root, layer.width(joined) - layer.width(history),
                                               layer.width(history))));
  }
  auto sum = layer.dense(joined, root, bias);

  auto last = Layer::Value::kNone;
  for (std::int64_t used = inputs; const Layer::Incoming& from : layer.incoming()) {
    const std::int64_t theirs = layer.width(from.sources);
    const auto weight =
        layer.parameter({heads, theirs, width}, Layer::glorot(theirs, heads * width));
    const auto own_weight =
        layer.parameter({inputs, heads, width}, Layer::glorot(inputs, heads * width));
    const auto attention = layer.parameter({1, heads, width}, Layer::glorot(heads, width));
    const auto own_attention = layer.parameter({1, heads, width}, Layer::glorot(heads, width));
    layer.save_as(from, "convs.{}.att_src", attention);
    layer.save_as(from, "convs.{}.att_dst", own_attention);
    layer.save_as(from, "convs.{}.lin_src.weight", layer.transpose(weight),
                  {heads * width, theirs});
    layer.save_as(from, "convs.{}.lin_dst.weight",
                  layer.transpose(layer.view(own_weight, {inputs, heads * width})));
    if (from.edges != Layer::Value::kNone) {
      const std::int64_t first = std::exchange(used, used + layer.width(from.edges));
      layer.save_as(from, "convs.{}.lin_edge.weight",
                    layer.transpose(layer.narrow(root, first, used - first)));
    }

    const auto own_scores = layer.dense(
        own, layer.inner(own_weight, own_attention, {inputs, heads}), layer.zeros({heads}));
    const auto rows = layer.attend(
        from, layer.inner(weight, layer.view(attention, {heads, 1, width}), {heads, theirs}),
        own_scores);
    const auto stacked = layer.view(weight, {heads * theirs, width});
    if (last != Layer::Value::kNone) sum = layer.add(sum, last);
    last = layer.dense(rows, layer.is_last() ? layer.divide(stacked, heads) : stacked,
                       layer.zeros({outputs}));
  }
  layer.end(sum, last);
}

}  // namespace

const ModelType kGat{.name = "gat",
                     .title = "GAT",
                     .describe = describe_gat,
                     .describe_typed = describe_typed_gat,
                     .edge_values = EdgeValues::kNone,
                     .self_loops = true,
                     .has_heads = true,
                     .defaults = "heads=4"};

}  // namespace millrace
