#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace millrace {

/// Takes the gradient of an operation's output, contiguous, and gives one for each of its inputs.
/// It may leave undefined those that no input needs.
using Backward = std::function<std::vector<at::Tensor>(const at::Tensor& gradient)>;

/// Enters an operation that has already computed `output` into libtorch's autograd graph, and
/// returns the tensor to use from then on. `backward` may keep `output` without making a cycle.
at::Tensor with_gradient(const at::Tensor& output, const std::vector<at::Tensor>& inputs,
                         Backward backward);

/// A gradient that takes no memory, for one whose values travel another way. It reaches `backward`
/// as it is, and makes NaN of whatever else it is used for.
at::Tensor stand_in(at::IntArrayRef shape, at::ScalarType type);
bool is_stand_in(const at::Tensor& gradient);

}  // namespace millrace
