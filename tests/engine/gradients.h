#pragma once

#include <ATen/ops/randint.h>

#include <vector>

#include "tests/engine/aten_twins.h"

namespace millrace {

using Tensors = std::vector<at::Tensor>;

/// The output, followed by the gradient of each input for a fixed random gradient of the output.
template <class Operation>
Tensors values_and_gradients(const Tensors& inputs, const at::Tensor& upstream,
                             Operation operation) {
  Tensors leaves;
  for (const at::Tensor& input : inputs) leaves.push_back(input.clone().requires_grad_());
  const at::Tensor output = operation(leaves);
  output.backward(upstream);
  Tensors results{output.detach().clone()};
  for (const at::Tensor& leaf : leaves) results.push_back(leaf.grad().clone());
  return results;
}

}  // namespace millrace
