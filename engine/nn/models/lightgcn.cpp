#include "engine/nn/layer.h"
#include "engine/nn/models.h"

namespace millrace {
namespace {

/// LightGCN (He et al. 2020). A layer has no weights: it adds to a node's row its neighbours', each
/// weighted by 1/sqrt(deg(u) deg(v)). K layers are PyG's `LightGCN` with the binomial coefficients
/// of K for `alpha`.
///
/// For labels on nodes, the last layer is a linear one over the neighbours alone. A node's own
/// embedding would learn its label by heart.
void describe_lightgcn(Layer& layer) {
  const bool classifies = layer.is_last() && !layer.model().on_links;
  std::vector<Layer::Part> parts;
  for (const Layer::Incoming& from : layer.incoming())
    parts.push_back({from.sources, from.relation, Reduce::kSum});
  if (!classifies || parts.empty()) parts.push_back({Layer::input()});
  const auto rows = layer.sum(parts);
  if (classifies) layer.linear("head", rows, layer.outputs(), Layer::Activation::kNone);
}

}  // namespace

const ModelType kLightGcn{.name = "lightgcn",
                          .title = "LightGCN",
                          .describe = describe_lightgcn,
                          .describe_typed = describe_lightgcn,
                          .edge_values = EdgeValues::kGcn,
                          .only_embeddings = true,
                          .defaults = "dropout=0"};

}  // namespace millrace
