#include "engine/nn/model_shape.h"

namespace millrace {

std::uint64_t parameter_count(const ModelShape& shape) {
  std::uint64_t count = 0;
  for (std::uint64_t layer = 0; layer < shape.layers; ++layer) {
    count += (2 * shape.inputs(layer) + 1) * shape.outputs(layer);
  }
  return count;
}

std::uint64_t workspace_bytes(const ModelShape& shape, const BatchBounds& bounds,
                              std::uint64_t threads) {
  // Covers rounding each of a layer's tensors up to a cache line.
  constexpr std::uint64_t kSlack = 16 * kCacheLine;
  std::uint64_t words = bounds.layers.back().destinations * shape.classes;  // The loss.
  for (std::uint64_t layer = 0; layer < shape.layers; ++layer) {
    const auto [rows, edges] = bounds.layers[layer];
    const std::uint64_t joined = 2 * shape.inputs(layer);
    const std::uint64_t outputs = shape.outputs(layer);
    const std::uint64_t parts = gradient_parts(rows, threads);
    words += kSlack + rows * (joined + outputs + 1);                    // Forward.
    words += capped_product({parts, joined + 1 + kTileRows, outputs});  // Weight gradient.
    if (layer > 0) {
      const std::uint64_t sources = bounds.layers[layer - 1].destinations;
      words += (rows + outputs) * joined;                                 // Input gradient.
      words += sources * (shape.inputs(layer) + 1) + 2 * (edges + rows);  // Reversed block.
    }
  }
  return capped_product({words, sizeof(float)});
}

std::uint64_t learner_bytes(const ModelShape& shape, const BatchBounds& bounds,
                            std::uint64_t threads) {
  // Weights, gradient, Adam's two moments, the best weights, and the copies made to reduce or save.
  constexpr std::uint64_t kWeightCopies = 8;
  return workspace_bytes(shape, bounds, threads) +
         capped_product({kWeightCopies, parameter_count(shape), sizeof(float)});
}

}  // namespace millrace
