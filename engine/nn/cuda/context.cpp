#include "engine/nn/cuda/context.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/mm.h>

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

at::Tensor product(Context& context, const at::Tensor& a, const at::Tensor& b) {
  at::Tensor result = context.tensor({a.size(0), b.size(1)}, a.scalar_type());
  at::mm_out(result, a, b);
  return result;
}

}  // namespace

GpuContext::GpuContext(Precision precision, std::uint64_t workspace_bytes)
    : Context(at::Device(gpu::torch_device()), gpu::kAlignment),
      type_(precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat),
      memory_(round_up(workspace_bytes, gpu::kAlignment), gpu::Use::kWorkspace) {
  set_workspace(memory_.as());
  // The host has next to no arithmetic to do. This also starts the OpenMP runtime, as trainers
  // expect.
  at::set_num_threads(1);
  // As on the CPU, libtorch's own copy of oneDNN must not run.
  at::globalContext().setUserEnabledMkldnn(false);
  at::globalContext().setAllowTF32CuBLAS(precision == Precision::kTf32);
  // A weight's gradient is a sum over 100,000 rows, whose parts must stay f32.
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
}

at::Tensor GpuContext::gather(const RowTable& features, const Block& block,
                              std::span<const NodeId> nodes) {
  at::Tensor result =
      tensor({std::ssize(nodes), 2 * static_cast<std::int64_t>(features.width)}, type_);
  gpu::gather(features, block, nodes.data(), matrix(result));
  return result;
}

at::Tensor GpuContext::mean_and_self(const at::Tensor& input, const Block& block) {
  const auto rows = static_cast<std::int64_t>(block.destinations());
  const std::int64_t sources = input.size(0);
  const std::int64_t width = input.size(1);
  TORCH_CHECK(input.is_contiguous() && input.scalar_type() == type_ && rows <= sources,
              "mean_and_self: ", input.sizes(), " has no row for some of the destinations");
  const at::Tensor result = tensor({rows, 2 * width}, type_);
  gpu::mean_and_self(matrix(input), block, matrix(result));
  return with_gradient(result, {input}, [this, block, sources, width](const at::Tensor& gradient) {
    const std::uint64_t edges = block.sources.size();
    const gpu::ReversedBlock room{
        array<std::uint32_t>(edges).data(), array<std::uint32_t>(edges).data(),
        array<std::uint32_t>(sources + 1).data(), array<std::byte>(gpu::sort_scratch_bytes(edges))};
    const at::Tensor out = tensor({sources, width}, type_);
    gpu::mean_and_self_gradient(matrix(gradient), block, room, matrix(out));
    return std::vector{out};
  });
}

at::Tensor GpuContext::dense(const at::Tensor& input, const at::Tensor& weight,
                             const at::Tensor& bias, const std::optional<Dropout>& activation) {
  TORCH_CHECK(bias.is_contiguous() && bias.size(0) == weight.size(1), "dense: cannot apply ",
              weight.sizes(), " and ", bias.sizes(), " to ", input.sizes());
  const at::Tensor x = input.detach();
  const at::Tensor w =
      type_ == at::kFloat ? weight.detach() : tensor(weight.sizes(), type_).copy_(weight.detach());
  const at::Tensor output = product(*this, x, w);
  gpu::activate(matrix(output), bias.const_data_ptr<float>(), activation);

  const auto backward = [this, x, w, output, activation,
                         to_input = input.requires_grad()](const at::Tensor& gradient) {
    at::Tensor g = gradient;
    if (activation) {
      g = tensor(gradient.sizes(), type_);
      gpu::activation_gradient(matrix(output), matrix(gradient), *activation, matrix(g));
    }
    return std::vector{to_input ? product(*this, g, w.t()) : at::Tensor(),
                       product(*this, x.t(), g).to(at::kFloat),
                       g.sum(0, /*keepdim=*/false, at::kFloat)};
  };
  return with_gradient(output, {input, weight, bias}, backward);
}

}  // namespace millrace
