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

/// One part of one use of the operation, kept for its backward pass.
struct Aggregation {
  Block block;
  Reduce reduce;
  bool with_self;
  std::size_t width;
  std::size_t column;  ///< Its first, in rows of `stride`.
  std::size_t stride;
  std::uint32_t* winners = nullptr;  ///< For a maximum that needs a gradient: each value's edge.
  bool summed = false;
  bool adds = false;  ///< To what an earlier part of that sum has written.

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
  if ((empty && !op.adds) || op.reduce == Reduce::kMax)
    std::fill_n(out, op.width, empty ? 0 : -INFINITY);
  const float share = op.share(v);
  reader.for_each_run(v, [&](RowPointers rows, std::uint32_t edge) {
    if (op.reduce == Reduce::kMax) {
      max_rows(rows, edge, op.width, out, op.winners ? op.winners + v * op.width : nullptr);
    } else if (op.block.weights.empty()) {
      sum_rows(rows, &share, 0, op.width, op.adds || edge > first, out);
    } else {
      sum_rows(rows, &op.block.weights[edge], 1, op.width, op.adds || edge > first, out);
    }
  });
  if (op.with_self) std::copy_n(reader.own(v), op.width, out + op.width);
}

RowMaker::Fill filler(CpuContext& context, const Aggregation& op, const Source& source) {
  // A mean on its own, which is PinSAGE's, scales each row. Its stored models have that rounding.
  if (op.reduce == Reduce::kMean && op.block.weights.empty() && !source.dropout &&
      op.stride > op.width) {
    const std::span selves = op.with_self && source.hidden.defined()
                                 ? context.iota(op.block.destinations())
                                 : source.nodes;
    return [=, table = table_of(source)](std::uint64_t first, std::uint64_t count, bool fetched,
                                         float* out) {
      const RowLists lists =
          RowLists{op.block.offsets, op.block.sources.data(), fetched}.slice(first, count);
      if (op.with_self) {
        mean_and_self_rows(table, lists, &selves[first], out + op.column);
      } else {
        mean_rows(table, lists, op.stride, out + op.column);
      }
    };
  }
  return [=](std::uint64_t first, std::uint64_t count, bool fetched, float* out) {
    EdgeRows reader(source, op.block, first, fetched ? 0 : count);
    for (std::uint64_t v = first; v < first + count; ++v)
      reduce_row(op, reader, v, out + op.column + (v - first) * op.stride);
  };
}

/// A run of a source's gradient, which a part writes or adds to.
struct GradientRun {
  std::uint64_t first;
  std::uint64_t count;
  bool adds;
  float* out;
};

/// The gradient is taken as rows of the input's width, of which each destination has `halves()`.
/// The reversed edges become lists of those rows, with their weights, in place.
void sum_backward(const Aggregation& op, const ReversedEdges& reversed, const float* gradient,
                  GradientRun run) {
  const auto [first, count, adds, out] = run;
  for (std::uint32_t i = reversed.offsets[first]; i < reversed.offsets[first + count]; ++i) {
    const std::uint32_t edge = reversed.edges[i];
    std::uint32_t& row = reversed.destinations[i];
    float weight = 1;
    if (edge != kSelfEdge)
      weight = op.block.weights.empty() ? op.share(row) : op.block.weights[edge];
    reversed.edges[i] = std::bit_cast<std::uint32_t>(weight);
    row = row * op.halves() + (edge == kSelfEdge ? 1 : 0);
    // No product has just left a sum's gradient in the cache.
    if (op.summed) prefetch_row({reinterpret_cast<const std::byte*>(gradient), op.width}, row);
  }
  // Sources are numbered as they first appear, so their destinations mostly come in order.
  const RowLists lists{reversed.offsets, reversed.destinations.data()};
  weighted_row_sums({gradient + op.column, op.width, op.stride / op.halves()},
                    lists.slice(first, count), reinterpret_cast<float*>(reversed.edges.data()),
                    adds, out);
}

void max_backward(const Aggregation& op, const ReversedEdges& reversed, const float* gradient,
                  GradientRun run) {
  const std::size_t width = op.width;
  float* out = run.out;
  if (!run.adds) std::fill_n(out, run.count * width, 0.0F);
  for (std::uint64_t u = run.first; u < run.first + run.count; ++u, out += width) {
    for (std::uint32_t i = reversed.offsets[u]; i < reversed.offsets[u + 1]; ++i) {
      const std::uint32_t edge = reversed.edges[i];
      const bool own = edge == kSelfEdge;
      const std::size_t v = reversed.destinations[i];
      const float* const from = gradient + v * op.stride + op.column + (own ? width : 0);
      for (std::size_t c = 0; c < width; ++c)
        out[c] += own || op.winners[v * width + c] == edge ? from[c] : 0;
    }
  }
}

/// A hidden layer that some of the parts read.
struct AggregatedInput {
  std::int64_t rows;
  at::ScalarType type;
  std::shared_ptr<GradientRows> deferred;
  std::vector<Aggregation> parts = {};
};

/// Each part adds to what the ones before it have written, those of other operations too.
at::Tensor input_gradient(CpuContext& context, const AggregatedInput& input,
                          const at::Tensor& gradient) {
  const bool follows = input.deferred && *input.deferred;
  GradientRows write = follows ? *input.deferred : GradientRows();
  for (const Aggregation& op : input.parts) {
    write = [earlier = write, op, gradient,
             reversed = reverse(context, op.block, input.rows, op.with_self)](
                std::uint64_t first, std::uint64_t count, float* out) {
      if (earlier) earlier(first, count, out);
      (op.winners ? max_backward : sum_backward)(op, reversed, gradient.const_data_ptr<float>(),
                                                 {first, count, static_cast<bool>(earlier), out});
    };
  }
  const auto width = static_cast<std::int64_t>(input.parts[0].width);
  if (input.deferred) {
    *input.deferred = write;
    return follows ? at::Tensor() : stand_in({input.rows, width}, input.type);
  }
  at::Tensor out = context.tensor({input.rows, width});
  context.for_row_runs(input.rows, [&](std::uint64_t first, std::uint64_t count) {
    write(first, count, out.data_ptr<float>() + first * width);
  });
  return out;
}

}  // namespace

at::Tensor CpuContext::aggregate(const Source& source, const Block& block, Reduce reduce,
                                 bool with_self) {
  return make_now(aggregate_for_dense(source, block, reduce, with_self));
}

DenseInput CpuContext::aggregate_for_dense(const Source& source, const Block& block, Reduce reduce,
                                           bool with_self) {
  TORCH_CHECK(!with_self || std::cmp_less_equal(block.destinations(),
                                                source.hidden.defined() ? source.hidden.size(0)
                                                                        : std::ssize(source.nodes)),
              "aggregate: some of the destinations have no row");
  return aggregate_parts({{source, block, reduce}}, with_self);
}

at::Tensor CpuContext::join(const std::vector<JoinPart>& parts) {
  return make_now(join_for_dense(parts));
}

at::Tensor CpuContext::sum(const std::vector<JoinPart>& parts) {
  return make_now(aggregate_parts(parts, /*with_self=*/false, /*summed=*/true));
}

DenseInput CpuContext::join_for_dense(const std::vector<JoinPart>& parts) {
  return aggregate_parts(parts, /*with_self=*/false);
}

DenseInput CpuContext::aggregate_parts(const std::vector<JoinPart>& parts, bool with_self,
                                       bool summed) {
  const auto rows = static_cast<std::int64_t>(parts[0].block.destinations());
  std::size_t stride = 0;
  for (const JoinPart& part : std::span(parts).first(summed ? 1 : parts.size()))
    stride += part.source.width() * (with_self ? 2 : 1);
  const at::Tensor result = tensor({rows, static_cast<std::int64_t>(stride)});
  const auto maker = std::make_shared<RowMaker>();
  std::vector<at::Tensor> hidden;
  std::vector<AggregatedInput> inputs;
  for (std::size_t column = 0; const auto& [source, block, reduce] : parts) {
    const auto width = static_cast<std::size_t>(source.width());
    Aggregation op{block,   reduce, with_self,           width, summed ? 0 : column, stride,
                   nullptr, summed, summed && column > 0};
    column += width;
    if (reduce == Reduce::kMax && source.needs_gradient())
      op.winners = array<std::uint32_t>(rows * width).data();
    maker->add(source, block, with_self, filler(*this, op, source));
    if (!source.needs_gradient()) continue;
    const auto is_it = [&](const at::Tensor& each) { return each.is_same(source.hidden); };
    const std::size_t place = std::ranges::find_if(hidden, is_it) - hidden.begin();
    if (place == hidden.size()) {
      hidden.push_back(source.hidden);
      inputs.push_back(
          {source.hidden.size(0), source.hidden.scalar_type(), deferred_gradient_of(source)});
    }
    inputs[place].parts.push_back(op);
  }
  if (hidden.empty()) return {result, maker};

  const auto backward = [this, inputs](const at::Tensor& gradient) {
    std::vector<at::Tensor> results;
    results.reserve(inputs.size());
    for (const AggregatedInput& input : inputs)
      results.push_back(input_gradient(*this, input, gradient));
    return results;
  };
  return {with_gradient(result, hidden, backward), maker};
}

}  // namespace millrace
