#include <array>

#include "engine/nn/attention.h"
#include "engine/nn/autograd.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/edge_rows.h"
#include "engine/nn/cpu/row_maker.h"

namespace millrace {
namespace {

/// One use of the operation, kept for its backward pass. A destination's rows are read from memory
/// once, and are scored and summed while they are in the cache.
struct Attention {
  Source source;
  Block block;
  at::Tensor queries;
  Softmax softmax;
  std::size_t width;
  at::Tensor own_scores;

  /// Whether a destination's part of the scores comes from its last edge.
  bool loops() const { return !own_scores.defined(); }
  std::size_t heads() const { return softmax.heads; }
};

void forward(const Attention& op, std::uint64_t first, std::uint64_t count, float* out) {
  const auto* const queries = op.queries.const_data_ptr<float>();
  const std::size_t heads = op.heads();
  EdgeRows reader(op.source, op.block, first, count);
  std::vector<float> own(heads);
  std::vector<float> weights;
  for (std::uint64_t v = first; v < first + count; ++v, out += heads * op.width) {
    const std::uint32_t begin = op.block.offsets[v];
    const std::uint32_t end = op.block.offsets[v + 1];
    reader.for_each_run(v, [&](RowPointers rows, std::uint32_t edge) {
      dot_rows(rows, queries, heads, op.width, op.softmax.shares + edge * heads);
    });
    if (op.loops()) {
      dot_rows(std::array{reader.of_edge(end - 1)}, queries + heads * op.width, heads, op.width,
               own.data());
    } else {
      std::copy_n(op.own_scores.const_data_ptr<float>() + v * heads, heads, own.begin());
    }
    if (begin == end) std::fill_n(out, heads * op.width, 0.0F);
    for (std::uint32_t h = 0; h < heads; ++h) op.softmax.forward(begin, end, h, own[h]);
    reader.for_each_run(v, [&](RowPointers rows, std::uint32_t edge) {
      weights.resize(rows.size());
      for (std::uint32_t h = 0; h < heads; ++h) {
        for (std::uint32_t i = 0; i < rows.size(); ++i) weights[i] = op.softmax.weight(edge + i, h);
        sum_rows(rows, weights.data(), 1, op.width, edge > begin, out + h * op.width);
      }
    });
  }
}

/// The gradients of the scores' two parts: by edge and head, and by destination and head.
struct ScoreGradients {
  float* sources;
  float* own;
};

void score_backward(const Attention& op, std::uint64_t first, std::uint64_t count,
                    const float* gradient, ScoreGradients scores, float* of_queries) {
  const std::size_t heads = op.heads();
  EdgeRows reader(op.source, op.block, first, count);
  for (std::uint64_t v = first; v < first + count; ++v) {
    const std::uint32_t end = op.block.offsets[v + 1];
    reader.for_each_run(v, [&](RowPointers rows, std::uint32_t edge) {
      dot_rows(rows, gradient + v * heads * op.width, heads, op.width,
               scores.sources + edge * heads);
    });
    float* const own = scores.own + v * heads;
    for (std::uint32_t h = 0; h < heads; ++h)
      own[h] = op.softmax.backward(op.block.offsets[v], end, h, scores.sources);
    reader.for_each_run(v, [&](RowPointers rows, std::uint32_t edge) {
      for (std::size_t h = 0; h < heads; ++h)
        sum_rows(rows, scores.sources + edge * heads + h, heads, op.width, /*adds=*/true,
                 of_queries + h * op.width);
    });
    if (!op.loops()) continue;
    const std::array self{reader.of_edge(end - 1)};
    for (std::size_t h = 0; h < heads; ++h)
      sum_rows(self, own + h, 1, op.width, /*adds=*/true, of_queries + (heads + h) * op.width);
  }
}

/// A source's gradient is a sum of the queries, and of the gradients of the sums that it is in.
void input_backward(const Attention& op, const ReversedEdges& reversed, std::uint64_t first,
                    std::uint64_t count, const float* gradient, ScoreGradients scores, float* out) {
  const std::size_t heads = op.heads();
  const auto queries = static_cast<std::size_t>(op.queries.size(0));
  std::vector<const float*> rows(queries);
  std::vector<float> weights;
  for (std::size_t k = 0; k < queries; ++k)
    rows[k] = op.queries.const_data_ptr<float>() + k * op.width;
  for (std::uint64_t u = first; u < first + count; ++u) {
    rows.resize(queries);
    weights.assign(queries, 0);
    for (std::uint32_t i = reversed.offsets[u]; i < reversed.offsets[u + 1]; ++i) {
      const std::uint32_t edge = reversed.edges[i];
      const std::size_t v = reversed.destinations[i];
      for (std::uint32_t h = 0; h < heads; ++h) {
        weights[h] += scores.sources[edge * heads + h];
        if (op.loops() && edge + 1 == op.block.offsets[v + 1])
          weights[heads + h] += scores.own[v * heads + h];
        rows.push_back(gradient + (v * heads + h) * op.width);
        weights.push_back(op.softmax.weight(edge, h));
      }
    }
    sum_rows(rows, weights.data(), 1, op.width, /*adds=*/false, out + u * op.width);
  }
}

std::vector<at::Tensor> backward(CpuContext& context, const Attention& op, const float* gradient) {
  const at::Tensor of_own =
      context.tensor({static_cast<std::int64_t>(op.block.destinations()), op.softmax.heads});
  const ScoreGradients scores{context.array<float>(op.block.sources.size() * op.heads()).data(),
                              of_own.data_ptr<float>()};
  const at::Tensor of_queries =
      context.sum_over_rows(op.block.destinations(), op.queries.numel(),
                            [&](std::uint64_t first, std::uint64_t count, float* sum) {
                              score_backward(op, first, count, gradient, scores, sum);
                            });
  std::vector results{of_queries.view(op.queries.sizes())};
  if (!op.loops()) results.push_back(of_own);
  if (!op.source.needs_gradient()) return results;
  const std::int64_t sources = op.source.hidden.size(0);
  const ReversedEdges reversed = reverse(context, op.block, sources, /*with_self=*/false);
  auto* const out =
      results.emplace_back(context.tensor(op.source.hidden.sizes())).data_ptr<float>();
  context.for_row_runs(sources, [&](std::uint64_t first, std::uint64_t count) {
    input_backward(op, reversed, first, count, gradient, scores, out);
  });
  return results;
}

}  // namespace

at::Tensor CpuContext::attend(const Source& source, const Block& block, const at::Tensor& queries,
                              const Dropout& dropout, const at::Tensor& own_scores) {
  return make_now(attend_for_dense(source, block, queries, dropout, own_scores));
}

DenseInput CpuContext::attend_for_dense(const Source& source, const Block& block,
                                        const at::Tensor& queries, const Dropout& dropout,
                                        const at::Tensor& own_scores) {
  TORCH_CHECK(queries.is_contiguous() && queries.size(1) == source.width(),
              "attend: the queries are ", queries.sizes());
  const auto heads = static_cast<std::uint32_t>(queries.size(0) / (own_scores.defined() ? 1 : 2));
  const Attention op{source,
                     block,
                     queries.detach(),
                     {heads, dropout, array<float>(block.sources.size() * heads).data()},
                     static_cast<std::size_t>(source.width()),
                     own_scores.defined() ? own_scores.detach() : at::Tensor()};
  const at::Tensor result =
      tensor({static_cast<std::int64_t>(block.destinations()), heads * source.width()});
  const auto fill = [op](std::uint64_t first, std::uint64_t count, bool /*fetched*/, float* out) {
    forward(op, first, count, out);
  };
  std::vector inputs{queries};
  if (!op.loops()) inputs.push_back(own_scores);
  if (source.needs_gradient()) inputs.push_back(source.hidden);
  const auto gradients = [this, op](const at::Tensor& gradient) {
    return backward(*this, op, gradient.const_data_ptr<float>());
  };
  const auto maker = std::make_shared<RowMaker>();
  maker->add(source, block, /*with_self=*/false, fill);
  return {with_gradient(result, inputs, gradients), maker};
}

}  // namespace millrace
