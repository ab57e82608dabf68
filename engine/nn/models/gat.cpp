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

}  // namespace

const ModelType kGat{.name = "gat",
                     .title = "GAT",
                     .describe = describe_gat,
                     .edge_values = EdgeValues::kNone,
                     .self_loops = true,
                     .has_heads = true,
                     .defaults = "heads=4"};

}  // namespace millrace
