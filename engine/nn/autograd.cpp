#include "engine/nn/autograd.h"

#include <ATen/ops/from_blob.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cstdint>
#include <utility>

namespace millrace {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// NaN in f32 and in bf16.
std::uint32_t nothing =
    UINT32_MAX;  // NOLINT(*-non-const-global-variables): libtorch takes no const data.

struct Operation : torch::CustomClassHolder {
  at::Tensor output;
  Backward backward;
};

struct Recorded : torch::autograd::Function<Recorded> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/,
                            const c10::intrusive_ptr<Operation>& operation) {
    context->saved_data["operation"] = c10::IValue::make_capsule(operation);
    return operation->output.detach();
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto operation =
        c10::static_intrusive_pointer_cast<Operation>(context->saved_data["operation"].toCapsule());
    variable_list results =
        operation->backward(is_stand_in(gradients[0]) ? gradients[0] : gradients[0].contiguous());
    results.emplace_back();  // Every argument of forward needs an entry, tensor or not.
    return results;
  }
};

}  // namespace

at::Tensor with_gradient(const at::Tensor& output, const std::vector<at::Tensor>& inputs,
                         Backward backward) {
  const auto operation = c10::make_intrusive<Operation>();
  operation->output = output;
  operation->backward = std::move(backward);
  return Recorded::apply(at::TensorList(inputs), operation);
}

at::Tensor stand_in(at::IntArrayRef shape, at::ScalarType type) {
  return at::from_blob(&nothing, {1}, type).expand(shape);
}

bool is_stand_in(const at::Tensor& gradient) {
  return gradient.storage().data() == &nothing;
}

}  // namespace millrace
