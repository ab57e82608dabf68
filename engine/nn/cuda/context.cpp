#include "engine/nn/cuda/context.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/mm.h>

#include <numeric>

#include "engine/gpu/runtime.h"
#include "engine/gpu/scratch.h"
#include "engine/nn/autograd.h"
#include "engine/nn/cuda/kernels.h"

namespace millrace {
namespace {

gpu::Matrix matrix(const at::Tensor& tensor) {
  return {tensor.data_ptr(), static_cast<std::uint64_t>(tensor.size(0)),
          static_cast<std::uint64_t>(tensor.size(1)), tensor.scalar_type() == at::kBFloat16};
}

gpu::Rows rows_of(const Source& source) {
  gpu::Rows rows{source.table,
                 source.nodes.data(),
                 {source.dropout.value_or(kNoDropout)},
                 source.bias.defined() ? source.bias.const_data_ptr<float>() : nullptr,
                 {source.activation}};
  if (!source.hidden.defined()) return rows;
  TORCH_CHECK(source.hidden.is_contiguous(), "a hidden layer must be contiguous");
  const gpu::Matrix values = matrix(source.hidden);
  const FeatureType type = values.bf16 ? FeatureType::kBf16 : FeatureType::kF32;
  rows.table = {static_cast<const std::byte*>(values.data), values.width, type, type};
  rows.nodes = nullptr;
  return rows;
}

gpu::Edges edges_of(const Block& block) {
  return {block.offsets.data(), block.sources.data(),
          block.weights.empty() ? nullptr : block.weights.data(),
          static_cast<std::uint32_t>(block.destinations()),
          static_cast<std::uint32_t>(block.sources.size())};
}

gpu::EdgeNotes notes_for(Context& context, const Source& source, const Block& block) {
  if (!source.needs_gradient()) return {};
  return {context.array<std::uint32_t>(block.sources.size()).data(),
          context.array<std::uint32_t>(block.sources.size()).data()};
}

gpu::ReversedEdges reverse(Context& context, gpu::Edges edges, gpu::EdgeNotes notes,
                           std::int64_t sources) {
  const auto words = [&](std::uint64_t count) {
    return context.array<std::uint32_t>(count).data();
  };
  const gpu::ReversedEdges room{notes, words(edges.count), words(edges.count), words(sources + 1)};
  gpu::reverse(edges, sources, room,
               context.array<std::byte>(gpu::sort_scratch_bytes(edges.count)));
  return room;
}

/// For each group, its part of `a` times its part of `b` is its part of `out`. `cuts` says for
/// `out`, `a` and `b` whether the parts are runs of rows (0) or of columns (1).
at::Tensor multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                    std::int64_t groups, std::array<int, 3> cuts) {
  const auto part = [&](const at::Tensor& whole, int cut, std::int64_t group) {
    return whole.narrow(cut, group * whole.size(cut) / groups, whole.size(cut) / groups);
  };
  for (std::int64_t group = 0; group < groups; ++group) {
    at::Tensor result = part(out, cuts[0], group);
    at::mm_out(result, part(a, cuts[1], group), part(b, cuts[2], group));
  }
  return out;
}

/// The gradient from before `activation`, if there is one.
at::Tensor unmasked(Context& context, const at::Tensor& output, const at::Tensor& gradient,
                    const std::optional<Dropout>& activation) {
  if (!activation) return gradient;
  at::Tensor before = context.tensor(gradient.sizes(), gradient.scalar_type());
  gpu::activation_gradient(matrix(output), matrix(gradient), *activation, matrix(before));
  return before;
}

}  // namespace

GpuContext::GpuContext(Precision precision, std::uint64_t workspace_bytes)
    : Context(at::Device(gpu::torch_device()), gpu::kAlignment),
      type_(precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat),
      memory_(round_up(workspace_bytes, gpu::kAlignment), gpu::Use::kWorkspace) {
  set_workspace(memory_.as());
  if (const char* const asked = secure_getenv("MILLRACE_GPU_SEPARATE_ARRAYS");
      asked && *asked == '1')
    separate_.emplace();
  // The host has next to no arithmetic to do. This also starts the OpenMP runtime, as trainers
  // expect.
  at::set_num_threads(1);
  // The tests' host stands in for a GPU, and oneDNN would keep threads and kernels of its own
  // there.
  at::globalContext().setUserEnabledMkldnn(false);
  at::globalContext().setAllowTF32CuBLAS(precision == Precision::kTf32);
  // A weight's gradient is a sum over 100,000 rows, whose parts must stay f32.
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
}

void GpuContext::reset() {
  Context::reset();
  if (separate_) separate_->clear();
}

void* GpuContext::take(std::uint64_t bytes) {
  void* const planned = Context::take(bytes);
  if (!separate_ || bytes == 0) return planned;
  return separate_->emplace_back(bytes, gpu::Use::kWorkspace).as().data();
}

at::Tensor GpuContext::aggregate(const Source& source, const Block& block, Reduce reduce,
                                 bool with_self) {
  const auto rows = static_cast<std::int64_t>(block.destinations());
  const std::int64_t width = source.width();
  gpu::Aggregation op{rows_of(source), edges_of(block), reduce,
                      with_self,       nullptr,         notes_for(*this, source, block)};
  if (reduce == Reduce::kMax && source.needs_gradient())
    op.winners = array<std::uint32_t>(rows * width).data();
  at::Tensor result = tensor({rows, with_self ? 2 * width : width}, type_);
  gpu::aggregate(op, matrix(result));
  if (!source.needs_gradient()) return result;
  return with_gradient(
      result, {source.hidden},
      [this, op, sources = source.hidden.size(0), width](const at::Tensor& gradient) {
        const gpu::ReversedEdges reversed = reverse(*this, op.edges, op.notes, sources);
        const at::Tensor out = tensor({sources, width}, type_);
        gpu::aggregate_gradient(matrix(gradient), op, reversed, matrix(out));
        return std::vector{out};
      });
}

at::Tensor GpuContext::join(const std::vector<JoinPart>& parts) {
  std::vector<at::Tensor> pieces;
  std::vector<std::int64_t> widths;
  for (const auto& [source, block, reduce] : parts) {
    pieces.push_back(aggregate(source, block, reduce, /*with_self=*/false));
    widths.push_back(source.width());
  }
  if (pieces.size() == 1) return pieces[0];
  const at::Tensor result =
      tensor({pieces[0].size(0), std::reduce(widths.begin(), widths.end())}, type_);
  std::vector<bool> needed;
  for (std::size_t i = 0; const at::Tensor& columns : result.split_with_sizes(widths, 1)) {
    columns.copy_(pieces[i].detach());
    needed.push_back(pieces[i++].requires_grad());
  }
  return with_gradient(result, pieces, [this, widths, needed](const at::Tensor& gradient) {
    std::vector results = gradient.split_with_sizes(widths, 1);
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = needed[i] ? tensor(results[i].sizes(), type_).copy_(results[i]) : at::Tensor();
    return results;
  });
}

at::Tensor GpuContext::attend(const Source& source, const Block& block, const at::Tensor& queries,
                              const Dropout& dropout, const at::Tensor& own_scores) {
  TORCH_CHECK(queries.is_contiguous() && queries.size(1) == source.width(),
              "attend: the queries are ", queries.sizes());
  const bool loops = !own_scores.defined();
  const auto heads = static_cast<std::uint32_t>(queries.size(0) / (loops ? 2 : 1));
  // A tensor without rows has no address, and the kernels go by that.
  const float* const own =
      loops ? nullptr : (own_scores.numel() > 0 ? own_scores : queries).const_data_ptr<float>();
  const gpu::Attention op{rows_of(source),
                          edges_of(block),
                          queries.const_data_ptr<float>(),
                          {heads, dropout, array<float>(block.sources.size() * heads).data()},
                          own,
                          notes_for(*this, source, block)};
  const at::Tensor result = tensor({op.edges.rows, heads * source.width()}, type_);
  gpu::attend(op, array<float>(std::uint64_t{op.edges.rows} * heads).data(), matrix(result));
  std::vector inputs{queries};
  if (!loops) inputs.push_back(own_scores);
  if (source.needs_gradient()) inputs.push_back(source.hidden);
  return with_gradient(result, inputs, [this, op, inputs, loops](const at::Tensor& gradient) {
    const at::Tensor of_own = tensor({op.edges.rows, op.softmax.heads});
    const gpu::ScoreGradients scores{
        array<float>(std::uint64_t{op.edges.count} * op.softmax.heads).data(),
        of_own.data_ptr<float>()};
    const at::Tensor parts = tensor({kGpuGradientParts, inputs[0].size(0), inputs[0].size(1)});
    gpu::attend_score_gradient(op, matrix(gradient), scores, parts.data_ptr<float>());
    std::vector results{parts.sum(0)};
    if (!loops) results.push_back(of_own);
    if (results.size() == inputs.size()) return results;
    const gpu::ReversedEdges reversed = reverse(*this, op.edges, op.notes, inputs.back().size(0));
    gpu::attend_input_gradient(op, matrix(gradient), scores, reversed,
                               matrix(results.emplace_back(tensor(inputs.back().sizes(), type_))));
    return results;
  });
}

at::Tensor GpuContext::dense(const DenseInput& input, const at::Tensor& weight,
                             const at::Tensor& bias, const std::optional<Dropout>& activation) {
  at::Tensor output = product(input, weight, bias, activation);
  gpu::activate(matrix(output), bias.const_data_ptr<float>(), activation);
  return output;
}

/// Its readers activate the rows as they read them, and mask their gradient as they write it. That
/// spares two passes over the largest arrays of a step.
Source GpuContext::dense_for_aggregate(const DenseInput& input, const at::Tensor& weight,
                                       const at::Tensor& bias, const Dropout& activation) {
  return {.hidden = product(input, weight, bias, std::nullopt),
          .only_aggregated = true,
          .bias = bias,
          .activation = activation};
}

at::Tensor GpuContext::cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                                     const at::Tensor& class_weights, const at::Tensor& sums) {
  if (!logits.is_contiguous()) return {};
  at::Tensor gradient = tensor(logits.sizes());
  gpu::cross_entropy({logits.const_data_ptr<float>(), labels.const_data_ptr<float>(),
                      class_weights.defined() ? class_weights.const_data_ptr<float>() : nullptr,
                      static_cast<std::uint32_t>(logits.size(0)),
                      static_cast<std::uint32_t>(logits.size(1)), gradient.data_ptr<float>(),
                      array<float>(2 * logits.size(0)).data(), sums.data_ptr<double>()});
  return gradient;
}

at::Tensor GpuContext::product(const DenseInput& input, const at::Tensor& weight,
                               const at::Tensor& bias, const std::optional<Dropout>& activation) {
  TORCH_CHECK(bias.is_contiguous() && bias.size(0) % weight.size(1) == 0, "dense: cannot apply ",
              weight.sizes(), " and ", bias.sizes(), " to ", input.rows.sizes());
  const std::int64_t groups = bias.size(0) / weight.size(1);
  const at::Tensor x = input.rows.detach();
  const at::Tensor w =
      type_ == at::kFloat ? weight.detach() : tensor(weight.sizes(), type_).copy_(weight.detach());
  const at::Tensor output =
      multiply(tensor({x.size(0), bias.size(0)}, type_), x, w, groups, {1, 1, 0});
  const at::Tensor sum = weight.is_leaf() && groups == 1 ? weight.grad() : at::Tensor();

  const auto backward = [this, x, w, output, activation, groups, sum,
                         to_input = input.rows.requires_grad()](const at::Tensor& gradient) {
    const at::Tensor g = unmasked(*this, output, gradient, activation);
    // Adding to the parameter's gradient here saves autograd's launches for it.
    at::Tensor of_weight;
    if (sum.defined() && type_ == at::kFloat) {
      sum.addmm_(x.t(), g);
    } else {
      of_weight = multiply(tensor(w.sizes(), type_), x.t(), g, groups, {0, 0, 1});
      if (sum.defined()) sum.add_(std::exchange(of_weight, {}));
    }
    return std::vector{
        to_input ? multiply(tensor(x.sizes(), type_), g, w.t(), groups, {1, 1, 1}) : at::Tensor(),
        of_weight.defined() ? of_weight.to(at::kFloat) : of_weight,
        g.sum(0, /*keepdim=*/false, at::kFloat)};
  };
  return with_gradient(output, {input.rows, weight, bias}, backward);
}

at::Tensor GpuContext::finish(const at::Tensor& input, const at::Tensor& other, const RowNorm& norm,
                              const std::optional<Dropout>& activation) {
  const bool learns = norm.kind == NormKind::kLayer;
  const at::Tensor z = tensor(input.sizes()).copy_(input.detach());
  if (other.defined()) z.add_(other.detach());
  const at::Tensor output = tensor(input.sizes(), type_);
  const gpu::Normalization op{learns, RowNorm::kEpsilon,
                              learns ? norm.weight.const_data_ptr<float>() : nullptr,
                              z.data_ptr<float>(), array<float>(input.size(0)).data()};
  if (norm.kind == NormKind::kNone) {
    output.copy_(z);
  } else {
    gpu::normalize(op, matrix(output));
  }
  const at::Tensor bias = learns ? norm.bias.detach() : tensor({input.size(1)}).zero_();
  gpu::activate(matrix(output), bias.const_data_ptr<float>(), activation);

  std::vector inputs{input};
  if (other.defined()) inputs.push_back(other);
  if (learns) inputs.insert(inputs.end(), {norm.weight, norm.bias});
  return with_gradient(
      output, inputs,
      [this, op, z, output, activation, kind = norm.kind,
       adds = other.defined()](const at::Tensor& gradient) {
        const at::Tensor g = unmasked(*this, output, gradient, activation);
        const at::Tensor out = kind == NormKind::kNone ? g : tensor(g.sizes(), type_);
        if (kind != NormKind::kNone) gpu::normalize_gradient(op, matrix(g), matrix(out));
        std::vector results(adds ? 2 : 1, out);
        if (kind == NormKind::kLayer)
          results.insert(results.end(),
                         {z.mul_(g).sum(0), g.sum(0, /*keepdim=*/false, at::kFloat)});
        return results;
      });
}

}  // namespace millrace
