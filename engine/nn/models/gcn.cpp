#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// GCN (Kipf and Welling 2017), as PyG's `GCNConv`. It sums the neighbours and a self-loop, each
/// weighted by 1/sqrt(deg(u) deg(v)), which the block holds. The sum comes before the product,
/// since there are fewer sums than sources.
void describe_gcn(Layer& layer) {
  const auto weight = layer.parameter({layer.inputs(), layer.outputs()},
                                      Layer::glorot(layer.inputs(), layer.outputs()));
  const auto bias = layer.parameter({layer.outputs()}, 0);
  layer.save_as("convs.{}.bias", bias);
  layer.save_as("convs.{}.lin.weight", layer.transpose(weight));

  layer.end_with_dense(layer.aggregate(Layer::input(), Reduce::kSum), weight, bias);
}

}  // namespace

const ModelType kGcn{.name = "gcn",
                     .title = "GCN",
                     .describe = describe_gcn,
                     .edge_values = EdgeValues::kGcn,
                     .self_loops = true,
                     .gnnlab_defaults = "fanout=5,10,15 weight_decay=0.0005"};

}  // namespace millrace
