#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/features/cpu/row_sums.h"
#include "engine/nn/autograd.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/edge_rows.h"
#include "engine/nn/cpu/row_maker.h"

namespace millrace {
namespace {

/// One use of the operation, kept for its backward pass.
struct Aggregation {
  Block block;
  Reduce reduce;
  bool with_self;
  std::size_t width;
  std::uint32_t* winners = nullptr;  ///< For a maximum that needs a gradient: each value's edge.

  std::size_t halves() const { return with_self ? 2 : 1; }

  /// The weight of every edge of the destination, in a block that has none.
  float share(std::uint32_t v) const {
    return reduce == Reduce::kMean
               ? 1.0F / static_cast<float>(std::max(1U, block.offsets[v + 1] - block.offsets[v]))
               : 1;
  }
};

void reduce_row(const Aggregation& op, EdgeRows& reader, std::uint32_t v, float* out) {
  const std::uint32_t first = op.block.offsets[v];
  const bool empty = first == op.block.offsets[v + 1];
  if (empty || op.reduce == Reduce::kMax) std::fill_n(out, op.width, empty ? 0 : -INFINITY);
  const float share = op.share(v);
  reader.for_each_run(v, [&](RowPointers rows, std::uint32_t edge) {
    if (op.reduce == Reduce::kMax) {
      max_rows(rows, edge, op.width, out, op.winners ? op.winners + v * op.width : nullptr);
    } else if (op.block.weights.empty()) {
      sum_rows(rows, &share, 0, op.width, edge > first, out);
    } else {
      sum_rows(rows, &op.block.weights[edge], 1, op.width, edge > first, out);
    }
  });
  if (op.with_self) std::copy_n(reader.own(v), op.width, out + op.width);
}

RowMaker::Fill filler(CpuContext& context, const Aggregation& op, const Source& source,
                      float* out) {
  const std::size_t stride = op.halves() * op.width;
  if (op.reduce == Reduce::kMean && op.with_self && op.block.weights.empty() && !source.dropout) {
    const std::span selves =
        source.hidden.defined() ? context.iota(op.block.destinations()) : source.nodes;
    return [=, table = table_of(source)](std::uint64_t first, std::uint64_t count, bool fetched) {
      const RowLists lists{op.block.offsets, op.block.sources.data(), fetched};
      mean_and_self_rows(table, lists.slice(first, count), &selves[first], out + first * stride);
    };
  }
  return [=](std::uint64_t first, std::uint64_t count, bool fetched) {
    EdgeRows reader(source, op.block, first, fetched ? 0 : count);
    for (std::uint64_t v = first; v < first + count; ++v)
      reduce_row(op, reader, v, out + v * stride);
  };
}

/// The gradient is taken as rows of the input's width, of which each destination has `halves()`.
/// The reversed edges become lists of those rows, with their weights, in place.
void sum_backward(const Aggregation& op, const ReversedEdges& reversed, const float* gradient,
                  std::uint64_t first, std::uint64_t count, float* out) {
  const RowTable table{.data = reinterpret_cast<const std::byte*>(gradient), .width = op.width};
  // Sources are numbered as they first appear, so their destinations mostly come in order.
  const RowLists lists{reversed.offsets, reversed.destinations.data(), /*fetched=*/true};
  for (std::uint32_t i = reversed.offsets[first]; i < reversed.offsets[first + count]; ++i) {
    const std::uint32_t edge = reversed.edges[i];
    std::uint32_t& row = reversed.destinations[i];
    float weight = 1;
    if (edge != kSelfEdge)
      weight = op.block.weights.empty() ? op.share(row) : op.block.weights[edge];
    reversed.edges[i] = std::bit_cast<std::uint32_t>(weight);
    row = row * op.halves() + (edge == kSelfEdge ? 1 : 0);
  }
  weighted_row_sums(table, lists.slice(first, count),
                    reinterpret_cast<float*>(reversed.edges.data()), out);
}

void max_backward(const Aggregation& op, const ReversedEdges& reversed, const float* gradient,
                  std::uint64_t first, std::uint64_t count, float* out) {
  const std::size_t width = op.width;
  std::fill_n(out, count * width, 0.0F);
  for (std::uint64_t u = first; u < first + count; ++u, out += width) {
    for (std::uint32_t i = reversed.offsets[u]; i < reversed.offsets[u + 1]; ++i) {
      const std::uint32_t edge = reversed.edges[i];
      const bool own = edge == kSelfEdge;
      const std::size_t v = reversed.destinations[i];
      const float* const from = gradient + (v * op.halves() + (own ? 1 : 0)) * width;
      for (std::size_t c = 0; c < width; ++c)
        out[c] += own || op.winners[v * width + c] == edge ? from[c] : 0;
    }
  }
}

}  // namespace

at::Tensor CpuContext::aggregate(const Source& source, const Block& block, Reduce reduce,
                                 bool with_self) {
  return make_now(aggregate_for_dense(source, block, reduce, with_self));
}

DenseInput CpuContext::aggregate_for_dense(const Source& source, const Block& block, Reduce reduce,
                                           bool with_self) {
  const auto rows = static_cast<std::int64_t>(block.destinations());
  const std::int64_t width = source.width();
  TORCH_CHECK(!with_self || rows <= (source.hidden.defined() ? source.hidden.size(0)
                                                             : std::ssize(source.nodes)),
              "aggregate: some of the destinations have no row");
  Aggregation op{block, reduce, with_self, static_cast<std::size_t>(width)};
  if (reduce == Reduce::kMax && source.needs_gradient())
    op.winners = array<std::uint32_t>(rows * width).data();
  const at::Tensor result = tensor({rows, with_self ? 2 * width : width});
  const auto maker = std::make_shared<RowMaker>(
      source, block, with_self, filler(*this, op, source, result.data_ptr<float>()));
  if (!source.needs_gradient()) return {result, maker};

  const auto backward = [this, op, deferred = deferred_gradient_of(source),
                         sources = source.hidden.size(0), width](const at::Tensor& gradient) {
    const GradientRows write = [op, gradient,
                                reversed = reverse(*this, op.block, sources, op.with_self)](
                                   std::uint64_t first, std::uint64_t count, float* out) {
      (op.winners ? max_backward : sum_backward)(op, reversed, gradient.const_data_ptr<float>(),
                                                 first, count, out);
    };
    if (deferred) {
      *deferred = write;
      return std::vector{stand_in({sources, width})};
    }
    const at::Tensor out = tensor({sources, width});
    for_row_runs(sources, [&](std::uint64_t first, std::uint64_t count) {
      write(first, count, out.data_ptr<float>() + first * width);
    });
    return std::vector{out};
  };
  return {with_gradient(result, {source.hidden}, backward), maker};
}

}  // namespace millrace
