#include "engine/nn/cuda/kernels.h"

#include <bit>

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
  Aggregation op;
  Matrix out;

  MILLRACE_GPU Floats<kCount> sum(std::uint64_t row, std::uint32_t pack) const {
    const Edges& edges = op.edges;
    Floats<kCount> total{};
    MILLRACE_UNROLL
    for (std::uint32_t e = edges.offsets[row]; e < edges.offsets[row + 1]; ++e) {
      const Floats<kCount> values = read<kCount>(op.rows, edges.sources[e], e, pack);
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
      const Floats<kCount> values = read<kCount>(op.rows, op.edges.sources[e], e, pack);
      for (int i = 0; i < kCount; ++i) {
        if (e > begin && (values[i] <= most[i] || most[i] != most[i])) continue;
        most[i] = values[i];
        if (op.winners)
          op.winners[row * op.rows.table.width + std::uint64_t{pack} * kCount + i] = e;
      }
    }
    return most;
  }

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    store<T, kCount>(op.reduce == Reduce::kMax ? largest(row, pack) : sum(row, pack),
                     row_of<T>(out, row), pack);
    if (op.notes.numbers && pack == 0) {
      for (std::uint32_t e = op.edges.offsets[row]; e < op.edges.offsets[row + 1]; ++e)
        note_edge(op.notes, e, row);
    }
    if (!op.with_self) return;
    const auto self = static_cast<std::uint32_t>(op.rows.nodes ? op.rows.nodes[row] : row);
    store<T, kCount>(read<kCount>(op.rows, self, op.edges.count + row, pack),
                     row_of<T>(out, row) + op.rows.table.width, pack);
  }
};

template <class T, int kCount>
struct AggregateGradient {
  Matrix gradient;
  Aggregation op;
  const std::uint32_t* offsets;
  const std::uint32_t* edges;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t source, std::uint32_t pack) const {
    Floats<kCount> sum{};
    if (op.with_self && source < gradient.rows)
      sum = load<T, kCount>(row_of<T>(gradient, source) + out.width, pack);
    MILLRACE_UNROLL
    for (std::uint32_t at = offsets[source]; at < offsets[source + 1]; ++at) {
      const std::uint32_t e = edges[at];
      const std::uint32_t row = op.notes.destinations[e];
      const float weight = op.edges.weights ? op.edges.weights[e] : share_of(op, row);
      const Floats<kCount> values = load<T, kCount>(row_of<T>(gradient, row), pack);
      for (int i = 0; i < kCount; ++i) {
        if (!op.winners || op.winners[row * out.width + std::uint64_t{pack} * kCount + i] == e)
          sum[i] += values[i] * weight;
      }
    }
    if (op.rows.bias) {
      const Floats<kCount> y = read<kCount>(op.rows, source, 0, pack);
      for (int i = 0; i < kCount; ++i) sum[i] = y[i] > 0 ? sum[i] * op.rows.activation.scale : 0;
    }
    store<T, kCount>(sum, row_of<T>(out, source), pack);
  }
};

template <class T, int kCount>
struct Activate {
  Matrix values;
  const float* bias;
  bool activated;
  Mask mask;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    Floats<kCount> y = load<T, kCount>(row_of<T>(values, row), pack);
    for (int i = 0; i < kCount; ++i) y[i] += bias[pack * kCount + i];
    if (activated) rectify<kCount>(y, mask, row, pack);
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

void reverse(Edges edges, std::uint64_t sources, ReversedEdges room, std::span<std::byte> scratch) {
  if (edges.count > 0)
    sort_pairs(Pairs{edges.sources, room.notes.numbers, room.sources, room.edges, edges.count,
                     // NOLINTNEXTLINE(*-redundant-casting): it is unsigned before GCC 13.
                     static_cast<int>(std::bit_width(sources))},
               scratch);
  for_each_index(sources + 1, [=] MILLRACE_GPU(std::uint64_t source) {
    room.offsets[source] = count_below(room.sources, edges.count, source);
  });
}

void aggregate(const Aggregation& op, Matrix out) {
  run<Aggregate>(out, out.rows, op.rows.table.width, op, out);
}

void aggregate_gradient(Matrix gradient, const Aggregation& op, ReversedEdges reversed,
                        Matrix out) {
  run<AggregateGradient>(out, out.rows, out.width, gradient, op, reversed.offsets, reversed.edges,
                         out);
}

void activate(Matrix values, const float* bias, const std::optional<Dropout>& activation) {
  run<Activate>(values, values.rows, values.width, values, bias, activation.has_value(),
                Mask{activation.value_or(kNoDropout)});
}

void activation_gradient(Matrix output, Matrix gradient, const Dropout& dropout, Matrix out) {
  run<ActivationGradient>(out, out.rows, out.width, output, gradient, dropout.scale(), out);
}

}  // namespace millrace::gpu
