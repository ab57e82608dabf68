#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/features/row_table.h"
#include "engine/nn/attention.h"
#include "engine/nn/dropout.h"
#include "engine/nn/model_shape.h"
#include "engine/sampling/batch.h"

/// Each of these queues its work on the compute stream. All addresses are the GPU's. Sums are f32
/// and run in a fixed order, with no atomic addition, so a GPU gives the same bits on every run.
namespace millrace::gpu {

/// A contiguous matrix of activations or gradients, aligned to 16 bytes. Those of one call have one
/// type.
struct Matrix {
  void* data = nullptr;
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
  bool bf16 = false;
};

/// A Source. The table's tiers have one type.
struct Rows {
  RowTable table;
  bool bf16;            ///< Its 16-bit values are that, and not f16.
  const NodeId* nodes;  ///< Null if the destinations are its first rows.
  Dropout dropout;
  std::uint32_t drop_below =
      dropout.threshold();  // Worked out once: doubles are slow on most GPUs.
  float kept_scale = dropout.scale();
};

/// A Block.
struct Edges {
  const std::uint32_t* offsets;
  const std::uint32_t* sources;
  const float* weights;  ///< May be null.
  std::uint32_t rows;
  std::uint32_t count;
};

/// A block's edges by their sources.
struct ReversedEdges {
  std::uint32_t* sources;       ///< One for each edge, rising,
  std::uint32_t* edges;         ///< with its number.
  std::uint32_t* destinations;  ///< By those numbers.
  std::uint32_t* offsets;       ///< One for each source, and one more.
  std::span<std::byte> scratch;
};

/// Fills `room`.
void reverse(Edges edges, std::uint64_t sources, ReversedEdges room);

struct Aggregation {
  Edges edges;
  Reduce reduce;
  bool with_self;
  std::uint32_t* winners;  ///< For a maximum that needs a gradient: each value's edge. Else null.
};

/// As Context::aggregate, and the gradient of its input from that of its output.
void aggregate(const Rows& rows, Aggregation op, Matrix out);
void aggregate_gradient(Matrix gradient, Aggregation op, ReversedEdges reversed, Matrix out);

struct Attention {
  Rows rows;
  Edges edges;
  const float* queries;
  Softmax softmax;
  const float* own_scores;  ///< Null if they come from each destination's last edge.

  constexpr std::uint64_t query_rows() const {
    return std::uint64_t{softmax.heads} * (own_scores ? 1 : 2);
  }
};

/// The gradients of the scores' two parts: by edge and head, and by destination and head.
struct ScoreGradients {
  float* sources;
  float* own;
};

/// As Context::attend.
void attend(const Attention& op, Matrix out);

/// Fills `scores`, and `parts` with kGpuGradientParts terms of the queries' gradient.
void attend_score_gradient(const Attention& op, Matrix gradient, ScoreGradients scores,
                           float* parts);
void attend_input_gradient(const Attention& op, Matrix gradient, ScoreGradients scores,
                           ReversedEdges reversed, Matrix out);

/// The scaling in Context::finish. Its arrays are f32.
struct Normalization {
  bool centred;  ///< A layer norm, and not a length's.
  float epsilon;
  const float* weight;  ///< Null for ones.
  float* normalized;    ///< The input, which it replaces.
  float* scales;        ///< One for each row.
};

/// `out` is the normalised rows times the weight.
void normalize(Normalization op, Matrix out);

/// From the gradient of that output, `out` is the input's.
void normalize_gradient(Normalization op, Matrix gradient, Matrix out);

/// Adds `bias` to each row in place and then, with `activation`, applies ReLU and that dropout.
/// NaN passes through both.
void activate(Matrix values, const float* bias, const std::optional<Dropout>& activation);

/// The gradient from before ReLU and dropout, given their `output` and the `gradient` of that.
void activation_gradient(Matrix output, Matrix gradient, const Dropout& dropout, Matrix out);

}  // namespace millrace::gpu
