#include "engine/nn/context.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>

#include <ATen/ops/eq.h>
#include <ATen/ops/mm.h>
#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/nn/autograd.h"

namespace millrace {
namespace {

/// Naming the target device spares libtorch from asking CUDA whose address this is.
at::TensorMaker maker(void* data, at::IntArrayRef shape, at::ScalarType type, at::Device device) {
  at::TensorMaker blob = at::for_blob(data, shape);
  blob.options(at::TensorOptions(type).device(device)).target_device(device);
  return blob;
}

}  // namespace

at::Tensor Context::tensor(at::IntArrayRef shape, at::ScalarType type) {
  void* const data = take(c10::multiply_integers(shape) * c10::elementSize(type));
  ++live_tensors_;
  return maker(data, shape, type, device_)
      .deleter([this](void* /*data*/) { --live_tensors_; })
      .make_tensor();
}

at::Tensor Context::view(void* data, at::IntArrayRef shape, at::ScalarType type) const {
  return maker(data, shape, type, device_).make_tensor();
}

std::span<const std::uint32_t> Context::iota(std::uint64_t count) {
  const std::span numbers = array<std::uint32_t>(count);
  at::Tensor whole = view(numbers.data(), {std::ssize(numbers)}, at::kInt);
  at::arange_out(whole, std::ssize(numbers));
  return numbers;
}

at::Tensor Context::select(const Source& source, std::span<const std::uint32_t> indices) {
  return aggregate(source, {iota(indices.size() + 1), indices}, Reduce::kSum, /*with_self=*/false);
}

at::Tensor Context::leading_rows(const Source& source, std::int64_t count) {
  if (!source.hidden.defined()) {
    Source selves = source;
    if (selves.dropout) selves.dropout->random = selves.dropout->random.at(UINT32_MAX);
    return select(selves, source.nodes.first(count));
  }
  // Autograd's own slice would allocate the gradient.
  return with_gradient(source.hidden.detach().narrow(0, 0, count), {source.hidden},
                       [this, rows = source.hidden.size(0)](const at::Tensor& gradient) {
                         const at::Tensor whole =
                             tensor({rows, gradient.size(1)}, gradient.scalar_type());
                         whole.narrow(0, 0, gradient.size(0)).copy_(gradient);
                         whole.slice(0, gradient.size(0)).zero_();
                         return std::vector{whole};
                       });
}

at::Tensor Context::sum(const std::vector<JoinPart>& parts) {
  std::vector<at::Tensor> terms;
  terms.reserve(parts.size());
  for (const auto& [source, block, reduce] : parts)
    terms.push_back(aggregate(source, block, reduce, /*with_self=*/false));
  const at::Tensor total = tensor(terms[0].sizes(), terms[0].scalar_type()).zero_();
  for (const at::Tensor& term : terms) total.add_(term.detach());
  return with_gradient(total, terms, [count = terms.size()](const at::Tensor& gradient) {
    return std::vector(count, gradient);
  });
}

void Context::softmax_over_keys(const SharedKeys& op) {
  const auto names_of = [&](std::span<const std::uint32_t> names) {
    return view(const_cast<std::uint32_t*>(names.data()), {std::ssize(names)}, at::kInt);
  };
  at::Tensor shares = tensor({op.queries.size(0), op.keys.size(0)});
  at::mm_out(shares, op.queries, op.keys.t()).sub_(op.shift).exp_();
  at::Tensor passed = tensor(shares.sizes(), at::kBool);
  for (const at::Tensor& names : names_of(op.query_names).view({-1, 2}).split(1, 1))
    shares.masked_fill_(at::eq_out(passed, names, names_of(op.key_names)), 0);
  shares.div_(op.totals.add_(shares.sum(1)).unsqueeze(1));
  at::Tensor of_queries = op.query_gradient;
  at::Tensor of_keys = op.key_gradient;
  at::mm_out(of_queries, shares, op.keys);
  at::mm_out(of_keys, shares.t(), op.queries);
}

void Context::reset() {
  if (live_tensors_ != 0) fail(Kind::kFailed, "a tensor outlived its batch: this is a bug");
  used_ = 0;
}

void* Context::take(std::uint64_t bytes) {
  const std::span free = workspace_.subspan(used_);
  if (bytes > free.size()) {
    fail(Kind::kFailed, "a batch outgrew the planned workspace by {} bytes: this is a bug",
         bytes - free.size());
  }
  used_ += round_up(bytes, alignment_);
  return free.data();
}

}  // namespace millrace
