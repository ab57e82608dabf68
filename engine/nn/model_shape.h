#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"
#include "engine/features/cuda/layout.h"
#include "engine/nn/models.h"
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

/// How a destination's neighbours become one row. A block's weights make the first two a weighted
/// sum.
enum class Reduce : std::uint8_t { kMean, kSum, kMax };
constexpr std::array<std::string_view, 3> kReduceNames{"mean", "sum", "max"};

/// How each row is scaled.
enum class NormKind : std::uint8_t {
  kNone,
  kLayer,   ///< To mean 0 and variance 1, and then by a weight and a bias.
  kLength,  ///< So that its positive part has length 1.
};

struct ModelShape {
  std::uint64_t features = 0;  ///< Of a plain graph.
  std::uint64_t hidden = 0;
  std::uint64_t classes = 0;  ///< The outputs, whatever they stand for.
  std::uint64_t layers = 0;   ///< With any head.
  const ModelType* type = &kSage;
  Reduce reduce = Reduce::kMean;
  std::uint64_t heads = 1;
  bool residual = false;
  bool layer_norm = false;
  /// Every layer reads a table, as in inference, and not the output of the layer before.
  bool layer_wise = false;
  Topology topology = {};
  /// The inputs of a link's scorer, whose output adds to the product of its ends. 0 for none.
  std::uint64_t pair_features = 0;
  bool on_links = false;
  /// The embeddings are the last columns of their table's features, as in inference.
  bool frozen = false;

  bool is_last(std::uint64_t layer) const { return layer + 1 == layers; }
  /// No layer computes rows for edges, so each reads their features.
  bool reads_features(std::uint64_t layer, std::uint32_t table) const {
    return layer == 0 || topology.tables[table].of_edges;
  }
  /// Whether the first layer takes that table's rows from the batch's `lookups`.
  bool looks_up(std::uint32_t table) const { return !frozen && topology.tables[table].learned > 0; }
  std::uint64_t features_read(std::uint32_t table) const {
    if (type->only_embeddings && !topology.tables[table].of_edges) return 0;
    return topology.typed() ? topology.tables[table].width : features;
  }
  std::uint64_t inputs(std::uint64_t layer, std::uint32_t table = 0) const {
    if (!reads_features(layer, table)) return hidden;
    return features_read(table) + topology.tables[table].learned;
  }
  std::uint64_t outputs(std::uint64_t layer) const { return is_last(layer) ? classes : hidden; }

  /// The hidden layers after the first are the ones whose input is as wide as their output.
  bool skips(std::uint64_t layer) const { return residual && layer > 0 && !is_last(layer); }
  bool normalizes(std::uint64_t layer) const { return layer_norm && !is_last(layer); }
};

/// `sampling`, with the edges and weights that the model needs in its blocks.
Sampling suited_to(const ModelShape& shape, Sampling sampling);

/// A gradient that sums over a GPU's rows without a matrix product does so in this many parts.
constexpr std::uint64_t kGpuGradientParts = 256;

/// The queries whose products with a softmax's shared keys a thread holds at once.
constexpr std::uint64_t kSoftmaxTile = 96;

/// A weight gradient is summed in this many fixed parts: enough to keep the threads level, and
/// independent of which thread takes which.
constexpr std::uint64_t gradient_parts(std::uint64_t rows, std::uint64_t threads) {
  if (threads == 1) return 1;
  return std::clamp<std::uint64_t>(std::max(rows / 512, std::min(rows / 64, threads)), 1,
                                   8 * threads);
}

}  // namespace millrace
