#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <utility>
#include <vector>

#include "engine/nn/context.h"
#include "engine/nn/model_shape.h"
#include "engine/nn/parameters.h"

namespace millrace {

/// GraphSAGE with mean aggregation (Hamilton et al. 2017), computing what PyG's `GraphSAGE` does.
class GraphSage {
 public:
  GraphSage(const ModelShape& shape, Parameters& parameters);

  /// The seeds' logits, from `gathered`: `Context::gather` of the features over the input block.
  at::Tensor forward(Context& context, const Batch& batch, const at::Tensor& gathered,
                     const Dropout& dropout) const;

  /// Copies of the weights on the CPU, with the names and shapes of PyG's state dict.
  std::vector<std::pair<std::string, at::Tensor>> state_dict() const;

 private:
  struct Layer {
    at::Tensor weight;  ///< The neighbours' weights above the node's own, so one product does both.
    at::Tensor bias;
  };
  std::vector<Layer> layers_;
};

}  // namespace millrace
