// Attention on a GPU. Products with a row have a thread each, and sums of rows one for each pack.

#include "engine/nn/cuda/packs.h"

namespace millrace::gpu {
namespace {

/// The row of edge `e` times `vector`, whose values are T.
template <class T, int kCount>
MILLRACE_GPU float dot(const Attention& op, std::uint32_t e, const T* vector) {
  float sum = 0;
  for (std::uint32_t pack = 0; pack < op.rows.table.width / kCount; ++pack) {
    const Floats<kCount> row = read<kCount>(op.rows, op.edges.sources[e], e, pack);
    const Floats<kCount> other = load<T, kCount>(vector, pack);
    for (int i = 0; i < kCount; ++i) sum += row[i] * other[i];
  }
  return sum;
}

template <int kCount>
MILLRACE_GPU void add(Floats<kCount>& sum, const Floats<kCount>& values, float weight) {
  for (int i = 0; i < kCount; ++i) sum[i] += values[i] * weight;
}

template <class T, int kCount>
struct ScoreEdge {
  Attention op;

  MILLRACE_GPU void operator()(std::uint64_t e, std::uint32_t head) const {
    op.softmax.shares[op.softmax.at(e, head)] =
        dot<float, kCount>(op, e, op.queries + head * op.rows.table.width);
  }
};

template <class T, int kCount>
struct AttentionSoftmax {
  Attention op;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t head) const {
    const std::uint32_t end = op.edges.offsets[row + 1];
    const float own =
        op.own_scores
            ? op.own_scores[row * op.softmax.heads + head]
            : dot<float, kCount>(op, end - 1,
                                 op.queries + (op.softmax.heads + head) * op.rows.table.width);
    op.softmax.forward(op.edges.offsets[row], end, head, own);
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
struct WeightGradient {
  Attention op;
  Matrix gradient;
  float* out;

  MILLRACE_GPU void operator()(std::uint64_t e, std::uint32_t head) const {
    const std::uint32_t row = row_of_entry(op.edges.offsets, op.edges.rows, e);
    out[op.softmax.at(e, head)] =
        dot<T, kCount>(op, e, row_of<T>(gradient, row) + head * op.rows.table.width);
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
  const std::uint32_t* destinations;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t source, std::uint32_t pack) const {
    const std::uint64_t heads = op.softmax.heads;
    Floats<kCount> sum{};
    for (std::uint32_t head = 0; head < heads; ++head) {
      float as_source = 0;
      float as_own = 0;
      for (std::uint32_t at = offsets[source]; at < offsets[source + 1]; ++at) {
        const std::uint32_t e = edges[at];
        const std::uint32_t row = destinations[e];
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

void attend(const Attention& op, Matrix out) {
  const std::uint64_t width = op.rows.table.width;
  const std::uint32_t heads = op.softmax.heads;
  run_on<ScoreEdge>(out, width, op.edges.count, heads, op);
  run_on<AttentionSoftmax>(out, width, out.rows, heads, op);
  run<WeightedSum>(out, out.rows * heads, width, op, out);
}

void attend_score_gradient(const Attention& op, Matrix gradient, ScoreGradients scores,
                           float* parts) {
  const std::uint64_t width = op.rows.table.width;
  const Softmax softmax = op.softmax;
  const std::uint32_t* const offsets = op.edges.offsets;
  run_on<WeightGradient>(gradient, width, op.edges.count, softmax.heads, op, gradient,
                         scores.sources);
  for_each_cell(gradient.rows, softmax.heads,
                [=] MILLRACE_GPU(std::uint64_t row, std::uint32_t head) {
                  scores.own[row * softmax.heads + head] =
                      softmax.backward(offsets[row], offsets[row + 1], head, scores.sources);
                });
  run<QueryGradient>(gradient, kGpuGradientParts * op.query_rows(), width, op, scores, parts);
}

void attend_input_gradient(const Attention& op, Matrix gradient, ScoreGradients scores,
                           ReversedEdges reversed, Matrix out) {
  run<InputGradient>(out, out.rows, out.width, op, gradient, scores, reversed.offsets,
                     reversed.edges, reversed.destinations, out);
}

}  // namespace millrace::gpu
