#include "engine/nn/model_shape.h"

#include "engine/gpu/scratch.h"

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

std::uint64_t weight_bytes(const ModelShape& shape) {
  // Weights, gradient, Adam's two moments, the best weights, and a checkpoint while it is read.
  constexpr std::uint64_t kWeightCopies = 9;
  return capped_product({kWeightCopies, parameter_count(shape), sizeof(float)});
}

std::uint64_t learner_bytes(const ModelShape& shape, const BatchBounds& bounds,
                            std::uint64_t threads) {
  return workspace_bytes(shape, bounds, threads) + weight_bytes(shape);
}

std::uint64_t gpu_workspace_bytes(const ModelShape& shape, const BatchBounds& bounds) {
  // Covers aligning each of a layer's tensors.
  constexpr std::uint64_t kSlack = 4 * gpu::kAlignment;
  std::uint64_t words = bounds.layers.back().destinations * shape.classes;  // The loss.
  for (std::uint64_t layer = 0; layer < shape.layers; ++layer) {
    const auto [rows, edges] = bounds.layers[layer];
    const std::uint64_t joined = 2 * shape.inputs(layer);
    const std::uint64_t outputs = shape.outputs(layer);
    words += kSlack + rows * (joined + outputs);  // Forward.
    words += (rows + joined) * outputs;           // The masked gradient, and the weight's.
    if (layer > 0) {
      const std::uint64_t sources = bounds.layers[layer - 1].destinations;
      words += rows * joined + sources * shape.inputs(layer);  // Input gradient.
      words +=
          sources + 2 * edges + gpu::sort_scratch_bytes(edges) / sizeof(float);  // Reversed block.
    }
  }
  return capped_product({words, sizeof(float)});
}

std::uint64_t gpu_learner_bytes(const ModelShape& shape, const BatchBounds& bounds) {
  const std::uint64_t seeds = bounds.layers.back().destinations;
  // In bf16, libtorch's allocator holds the logits in f32 and their gradient.
  const std::uint64_t logits = capped_product({2, seeds, shape.classes, sizeof(float)});
  const std::uint64_t snapshots =
      3 * (kBatchesInFlight + 1) * parameter_count(shape) * sizeof(float);
  return gpu_workspace_bytes(shape, bounds) + weight_bytes(shape) + snapshots + logits +
         kBatchesInFlight * (bounds.bytes() + seeds * sizeof(std::int64_t));
}

}  // namespace millrace
