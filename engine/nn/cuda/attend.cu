// Attention on a GPU. A destination's scores have a warp, and sums of rows a thread for each pack.

#include "engine/nn/cuda/packs.h"

namespace millrace::gpu {
namespace {

/// The row of edge `e` times `vector`, whose values are T.
template <class T, int kCount>
MILLRACE_GPU float dot(const Attention& op, Warp warp, std::uint32_t e, const T* vector) {
  return warp_sum(warp, op.rows.table.width / kCount, [&](std::uint32_t pack) {
    const Floats<kCount> row = read<kCount>(op.rows, op.edges.sources[e], e, pack);
    const Floats<kCount> other = load<T, kCount>(vector, pack);
    float sum = 0;
    for (int i = 0; i < kCount; ++i) sum += row[i] * other[i];
    return sum;
  });
}

/// Sets `out`, for each of the destination's edges and each head, to the edge's row times that
/// head's one of the `vectors`. All the lanes then see those.
template <class T, int kCount>
MILLRACE_GPU void dot_edges(const Attention& op, Warp warp, std::uint64_t row, const T* vectors,
                            float* out) {
  for (std::uint32_t e = op.edges.offsets[row]; e < op.edges.offsets[row + 1]; ++e) {
    for (std::uint32_t head = 0; head < op.softmax.heads; ++head) {
      const float product = dot<T, kCount>(op, warp, e, vectors + head * op.rows.table.width);
      warp.each(1, [&](std::uint32_t /*first*/) { out[op.softmax.at(e, head)] = product; });
    }
  }
  warp.sync();
}

template <int kCount>
MILLRACE_GPU void add(Floats<kCount>& sum, const Floats<kCount>& values, float weight) {
  for (int i = 0; i < kCount; ++i) sum[i] += values[i] * weight;
}

template <class T, int kCount>
struct AttentionShares {
  Attention op;
  float* own;  ///< By destination and head.

  MILLRACE_GPU void operator()(std::uint64_t row, Warp warp) const {
    const std::uint32_t heads = op.softmax.heads;
    const std::uint32_t end = op.edges.offsets[row + 1];
    for (std::uint32_t head = 0; op.own_scores == nullptr && head < heads; ++head) {
      const float product =
          dot<float, kCount>(op, warp, end - 1, op.queries + (heads + head) * op.rows.table.width);
      warp.each(1, [&](std::uint32_t /*first*/) { own[row * heads + head] = product; });
    }
    dot_edges<float, kCount>(op, warp, row, op.queries, op.softmax.shares);
    warp.each(heads, [&](std::uint32_t head) {
      op.softmax.forward(op.edges.offsets[row], end, head,
                         (op.own_scores ? op.own_scores : own)[row * heads + head]);
    });
  }
};

template <class T, int kCount>
struct WeightedSum {
  Attention op;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t cell, std::uint32_t pack) const {
    const std::uint64_t row = cell / op.softmax.heads;
    const auto head = static_cast<std::uint32_t>(cell % op.softmax.heads);
    Floats<kCount> sum{};
    for (std::uint32_t e = op.edges.offsets[row]; e < op.edges.offsets[row + 1]; ++e)
      add<kCount>(sum, read<kCount>(op.rows, op.edges.sources[e], e, pack),
                  op.softmax.weight(e, head));
    store<T, kCount>(sum, row_of<T>(out, row) + head * op.rows.table.width, pack);
  }
};

template <class T, int kCount>
struct ScoreGradient {
  Attention op;
  Matrix gradient;
  ScoreGradients scores;

  MILLRACE_GPU void operator()(std::uint64_t row, Warp warp) const {
    const std::uint32_t begin = op.edges.offsets[row];
    const std::uint32_t end = op.edges.offsets[row + 1];
    dot_edges<T, kCount>(op, warp, row, row_of<T>(gradient, row), scores.sources);
    warp.each(op.softmax.heads, [&](std::uint32_t head) {
      scores.own[row * op.softmax.heads + head] =
          op.softmax.backward(begin, end, head, scores.sources);
    });
    if (op.notes.numbers)
      warp.each(end - begin, [&](std::uint32_t i) { note_edge(op.notes, begin + i, row); });
  }
};

template <class T, int kCount>
struct QueryGradient {
  Attention op;
  ScoreGradients scores;
  float* parts;

  MILLRACE_GPU void operator()(std::uint64_t cell, std::uint32_t pack) const {
    const std::uint64_t heads = op.softmax.heads;
    const std::uint64_t part = cell / op.query_rows();
    const std::uint64_t head = cell % heads;
    const bool of_own = cell % op.query_rows() >= heads;
    Floats<kCount> sum{};
    for (std::uint64_t row = op.edges.rows * part / kGpuGradientParts;
         row < op.edges.rows * (part + 1) / kGpuGradientParts; ++row) {
      const std::uint32_t end = op.edges.offsets[row + 1];
      for (std::uint32_t e = of_own ? end - 1 : op.edges.offsets[row]; e < end; ++e) {
        add<kCount>(sum, read<kCount>(op.rows, op.edges.sources[e], e, pack),
                    of_own ? scores.own[row * heads + head] : scores.sources[e * heads + head]);
      }
    }
    store<float, kCount>(sum, parts + cell * op.rows.table.width, pack);
  }
};

template <class T, int kCount>
struct InputGradient {
  Attention op;
  Matrix gradient;
  ScoreGradients scores;
  const std::uint32_t* offsets;
  const std::uint32_t* edges;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t source, std::uint32_t pack) const {
    const std::uint64_t heads = op.softmax.heads;
    Floats<kCount> sum{};
    for (std::uint32_t head = 0; head < heads; ++head) {
      float as_source = 0;
      float as_own = 0;
      for (std::uint32_t at = offsets[source]; at < offsets[source + 1]; ++at) {
        const std::uint32_t e = edges[at];
        const std::uint32_t row = op.notes.destinations[e];
        as_source += scores.sources[e * heads + head];
        if (e + 1 == op.edges.offsets[row + 1]) as_own += scores.own[row * heads + head];
        add<kCount>(sum, load<T, kCount>(row_of<T>(gradient, row) + head * out.width, pack),
                    op.softmax.weight(e, head));
      }
      add<kCount>(sum, load<float, kCount>(op.queries + head * out.width, pack), as_source);
      if (op.own_scores) continue;
      add<kCount>(sum, load<float, kCount>(op.queries + (heads + head) * out.width, pack), as_own);
    }
    store<T, kCount>(sum, row_of<T>(out, source), pack);
  }
};

}  // namespace

void attend(const Attention& op, float* own, Matrix out) {
  const std::uint64_t width = op.rows.table.width;
  run_by_row<AttentionShares>(out, width, op, own);
  run<WeightedSum>(out, out.rows * op.softmax.heads, width, op, out);
}

void attend_score_gradient(const Attention& op, Matrix gradient, ScoreGradients scores,
                           float* parts) {
  const std::uint64_t width = op.rows.table.width;
  run_by_row<ScoreGradient>(gradient, width, op, gradient, scores);
  run<QueryGradient>(gradient, kGpuGradientParts * op.query_rows(), width, op, scores, parts);
}

void attend_input_gradient(const Attention& op, Matrix gradient, ScoreGradients scores,
                           ReversedEdges reversed, Matrix out) {
  run<InputGradient>(out, out.rows, out.width, op, gradient, scores, reversed.offsets,
                     reversed.edges, out);
}

}  // namespace millrace::gpu
