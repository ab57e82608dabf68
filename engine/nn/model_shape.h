#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/arithmetic.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// The arithmetic of the dense layers. Weights and sums are f32 in all of them.
enum class Precision : std::uint8_t {
  kF32,
  kTf32,  ///< A GPU may round a product's inputs to 11 bits. The CPU does not.
  kBf16,  ///< The forward products' factors are bf16. On a GPU, so are all activations and
          ///< gradients.
};

constexpr std::string_view name_of(Precision precision) {
  if (precision == Precision::kF32) return "f32";
  return precision == Precision::kTf32 ? "tf32" : "bf16";
}

/// The batches that a GPU holds at once: one being computed, and the next.
constexpr std::size_t kBatchesInFlight = 2;

/// Each has a file in models/, and a line in `kModels` and in `Model`'s constructor.
enum class ModelKind : std::uint8_t { kSage, kGcn, kGat, kPinSage };

/// How a destination's neighbours become one row. A block's weights make the first two a weighted
/// sum.
enum class Reduce : std::uint8_t { kMean, kSum, kMax };
constexpr std::array<std::string_view, 3> kReduceNames{"mean", "sum", "max"};

struct ModelShape {
  std::uint64_t features = 0;
  std::uint64_t hidden = 0;
  std::uint64_t classes = 0;  ///< The outputs, whatever they stand for.
  std::uint64_t layers = 0;
  ModelKind kind = ModelKind::kSage;
  Reduce reduce = Reduce::kMean;
  std::uint64_t heads = 1;
  bool residual = false;
  bool layer_norm = false;

  bool is_last(std::uint64_t layer) const { return layer + 1 == layers; }
  std::uint64_t inputs(std::uint64_t layer) const { return layer == 0 ? features : hidden; }
  std::uint64_t outputs(std::uint64_t layer) const { return is_last(layer) ? classes : hidden; }

  /// The hidden layers after the first are the ones whose input is as wide as their output.
  bool skips(std::uint64_t layer) const { return residual && layer > 0 && !is_last(layer); }
  bool normalizes(std::uint64_t layer) const { return layer_norm && !is_last(layer); }
};

class Footprint;

struct ModelTraits {
  std::string_view name;
  std::string_view title;
  /// Counts one layer's operations, as its file in models/ composes them.
  void (*count)(Footprint& layer);
};

extern const std::array<ModelTraits, 4> kModels;

inline const ModelTraits& traits_of(ModelKind kind) {
  return kModels.at(static_cast<std::size_t>(kind));
}

/// `sampling`, with the edges and weights that the model needs in its blocks.
Sampling suited_to(const ModelShape& shape, Sampling sampling);

/// A gradient that sums over a GPU's rows without a matrix product does so in this many parts.
constexpr std::uint64_t kGpuGradientParts = 256;

/// A weight gradient is summed in this many fixed parts: enough to keep the threads level, and
/// independent of which thread takes which.
constexpr std::uint64_t gradient_parts(std::uint64_t rows, std::uint64_t threads) {
  if (threads == 1) return 1;
  return std::clamp<std::uint64_t>(std::max(rows / 512, std::min(rows / 64, threads)), 1,
                                   8 * threads);
}

// What a model needs of memory, known without libtorch so that a plan can be made before any
// trainer starts.

std::uint64_t parameter_count(const ModelShape& shape);

/// The workspace that the largest batch takes, forward and backward.
std::uint64_t workspace_bytes(const ModelShape& shape, const BatchBounds& bounds,
                              std::uint64_t threads);

/// All that a Learner takes: the workspace, and the weights with their companions.
std::uint64_t learner_bytes(const ModelShape& shape, const BatchBounds& bounds,
                            std::uint64_t threads);

// The same two on a GPU, in any precision, without the feature cache.
std::uint64_t gpu_workspace_bytes(const ModelShape& shape, const BatchBounds& bounds);
std::uint64_t gpu_learner_bytes(const ModelShape& shape, const BatchBounds& bounds);

/// The weights with their companions.
std::uint64_t weight_bytes(const ModelShape& shape);

}  // namespace millrace
