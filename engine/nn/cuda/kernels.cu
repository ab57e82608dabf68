#include "engine/nn/cuda/kernels.h"

#include <thrust/sort.h>

#include "engine/nn/cuda/packs.h"

namespace millrace::gpu {
namespace {

/// The weight of every edge of the destination, in a block that has none.
MILLRACE_GPU float share_of(const Aggregation& op, std::uint64_t row) {
  const std::uint32_t degree = op.edges.offsets[row + 1] - op.edges.offsets[row];
  return op.reduce == Reduce::kMean && degree > 0 ? 1.0F / static_cast<float>(degree) : 1;
}

template <class T, int kCount>
struct Aggregate {
  Rows rows;
  Aggregation op;
  Matrix out;

  MILLRACE_GPU Floats<kCount> sum(std::uint64_t row, std::uint32_t pack) const {
    const Edges& edges = op.edges;
    Floats<kCount> total{};
    MILLRACE_UNROLL
    for (std::uint32_t e = edges.offsets[row]; e < edges.offsets[row + 1]; ++e) {
      const Floats<kCount> values = read<kCount>(rows, edges.sources[e], e, pack);
      for (int i = 0; i < kCount; ++i)
        total[i] += edges.weights ? values[i] * edges.weights[e] : values[i];
    }
    const float share = edges.weights ? 1 : share_of(op, row);
    for (float& value : total) value *= share;
    return total;
  }

  MILLRACE_GPU Floats<kCount> largest(std::uint64_t row, std::uint32_t pack) const {
    const std::uint32_t begin = op.edges.offsets[row];
    Floats<kCount> most{};
    for (std::uint32_t e = begin; e < op.edges.offsets[row + 1]; ++e) {
      const Floats<kCount> values = read<kCount>(rows, op.edges.sources[e], e, pack);
      for (int i = 0; i < kCount; ++i) {
        if (e > begin && (values[i] <= most[i] || most[i] != most[i])) continue;
        most[i] = values[i];
        if (op.winners) op.winners[row * rows.table.width + std::uint64_t{pack} * kCount + i] = e;
      }
    }
    return most;
  }

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    store<T, kCount>(op.reduce == Reduce::kMax ? largest(row, pack) : sum(row, pack),
                     row_of<T>(out, row), pack);
    if (!op.with_self) return;
    const auto self = static_cast<std::uint32_t>(rows.nodes ? rows.nodes[row] : row);
    store<T, kCount>(read<kCount>(rows, self, op.edges.count + row, pack),
                     row_of<T>(out, row) + rows.table.width, pack);
  }
};

template <class T, int kCount>
struct AggregateGradient {
  Matrix gradient;
  Aggregation op;
  const std::uint32_t* offsets;
  const std::uint32_t* edges;
  const std::uint32_t* destinations;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t source, std::uint32_t pack) const {
    Floats<kCount> sum{};
    if (op.with_self && source < gradient.rows)
      sum = load<T, kCount>(row_of<T>(gradient, source) + out.width, pack);
    MILLRACE_UNROLL
    for (std::uint32_t at = offsets[source]; at < offsets[source + 1]; ++at) {
      const std::uint32_t e = edges[at];
      const std::uint32_t row = destinations[e];
      const float weight = op.edges.weights ? op.edges.weights[e] : share_of(op, row);
      const Floats<kCount> values = load<T, kCount>(row_of<T>(gradient, row), pack);
      for (int i = 0; i < kCount; ++i) {
        if (!op.winners || op.winners[row * out.width + std::uint64_t{pack} * kCount + i] == e)
          sum[i] += values[i] * weight;
      }
    }
    store<T, kCount>(sum, row_of<T>(out, source), pack);
  }
};

template <class T, int kCount>
struct Activate {
  Matrix values;
  const float* bias;
  bool activated;
  Dropout dropout;
  float scale;  // With the threshold, worked out once: doubles are slow on most GPUs.
  std::uint32_t threshold;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    Floats<kCount> y = load<T, kCount>(row_of<T>(values, row), pack);
    const std::uint32_t key = dropout.row_key(row);
    for (int i = 0; i < kCount; ++i) {
      const std::uint32_t column = pack * kCount + i;
      y[i] += bias[column];
      if (!activated) continue;
      if (y[i] < 0) y[i] = 0;
      y[i] *= Dropout::hash(key, column) >= threshold ? scale : 0;
    }
    store<T, kCount>(y, row_of<T>(values, row), pack);
  }
};

/// An output is positive just where the ReLU was active and dropout kept it.
template <class T, int kCount>
struct ActivationGradient {
  Matrix output;
  Matrix gradient;
  float scale;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    const Floats<kCount> y = load<T, kCount>(row_of<T>(output, row), pack);
    Floats<kCount> g = load<T, kCount>(row_of<T>(gradient, row), pack);
    for (int i = 0; i < kCount; ++i) g[i] = y[i] > 0 ? g[i] * scale : 0;
    store<T, kCount>(g, row_of<T>(out, row), pack);
  }
};

}  // namespace

void reverse(Edges edges, std::uint64_t sources, ReversedEdges room) {
  for_each_index(edges.count, [=] MILLRACE_GPU(std::uint64_t e) {
    room.sources[e] = edges.sources[e];
    room.edges[e] = static_cast<std::uint32_t>(e);
    room.destinations[e] = row_of_entry(edges.offsets, edges.rows, e);
  });
  Scratch scratch(room.scratch);
  thrust::stable_sort_by_key(policy(scratch), room.sources, room.sources + edges.count, room.edges);
  for_each_index(sources + 1, [=] MILLRACE_GPU(std::uint64_t source) {
    room.offsets[source] = count_below(room.sources, edges.count, source);
  });
}

void aggregate(const Rows& rows, Aggregation op, Matrix out) {
  run<Aggregate>(out, out.rows, rows.table.width, rows, op, out);
}

void aggregate_gradient(Matrix gradient, Aggregation op, ReversedEdges reversed, Matrix out) {
  run<AggregateGradient>(out, out.rows, out.width, gradient, op, reversed.offsets, reversed.edges,
                         reversed.destinations, out);
}

void activate(Matrix values, const float* bias, const std::optional<Dropout>& activation) {
  const Dropout dropout = activation.value_or(kNoDropout);
  run<Activate>(values, values.rows, values.width, values, bias, activation.has_value(), dropout,
                dropout.scale(), dropout.threshold());
}

void activation_gradient(Matrix output, Matrix gradient, const Dropout& dropout, Matrix out) {
  run<ActivationGradient>(out, out.rows, out.width, output, gradient, dropout.scale(), out);
}

}  // namespace millrace::gpu
