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

/// A Dropout, with its numbers worked out once: doubles are slow on most GPUs.
struct Mask {
  Dropout dropout;
  std::uint32_t threshold = dropout.threshold();
  float scale = dropout.scale();
};

/// A Source, whose table has no cache.
struct Rows {
  RowTable table;
  const NodeId* nodes;  ///< Null if the destinations are its first rows.
  Mask of_reads;
  const float* bias;  ///< Null if the rows have been activated.
  Mask activation;
};

/// A Block.
struct Edges {
  const std::uint32_t* offsets;
  const std::uint32_t* sources;
  const float* weights;  ///< May be null.
  std::uint32_t rows;
  std::uint32_t count;
};

/// What `reverse` needs for each edge. A kernel that goes through the edges anyway writes it.
struct EdgeNotes {
  std::uint32_t* numbers = nullptr;  ///< Its own. Null if no gradient will need them.
  std::uint32_t* destinations = nullptr;
};

/// A block's edges by their sources.
struct ReversedEdges {
  EdgeNotes notes;
  std::uint32_t* sources;  ///< One for each edge, rising,
  std::uint32_t* edges;    ///< with its number.
  std::uint32_t* offsets;  ///< One for each source, and one more.
};

/// Fills `room` from its notes.
void reverse(Edges edges, std::uint64_t sources, ReversedEdges room, std::span<std::byte> scratch);

struct Aggregation {
  Rows rows;
  Edges edges;
  Reduce reduce;
  bool with_self;
  std::uint32_t* winners;  ///< For a maximum that needs a gradient: each value's edge. Else null.
  EdgeNotes notes;
};

/// As Context::aggregate, and the gradient of its input from that of its output.
void aggregate(const Aggregation& op, Matrix out);
void aggregate_gradient(Matrix gradient, const Aggregation& op, ReversedEdges reversed, Matrix out);

struct Attention {
  Rows rows;
  Edges edges;
  const float* queries;
  Softmax softmax;
  const float* own_scores;  ///< Null if they come from each destination's last edge.
  EdgeNotes notes;

  constexpr std::uint64_t query_rows() const {
    return std::uint64_t{softmax.heads} * (own_scores ? 1 : 2);
  }
};

/// The gradients of the scores' two parts: by edge and head, and by destination and head.
struct ScoreGradients {
  float* sources;
  float* own;
};

/// As Context::attend. `own` has room for a value for each destination and head.
void attend(const Attention& op, float* own, Matrix out);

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

/// As Context::cross_entropy. `terms` has room for two values a row.
struct CrossEntropy {
  const float* logits;
  const float* labels;
  const float* class_weights;  ///< Null for ones.
  std::uint32_t rows;
  std::uint32_t classes;
  float* gradient;
  float* terms;
  double* sums;
};
void cross_entropy(const CrossEntropy& op);

}  // namespace millrace::gpu
