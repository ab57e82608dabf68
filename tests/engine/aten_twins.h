#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/zeros.h>
#include <gtest/gtest.h>

#include <optional>
#include <span>

#include "engine/nn/dropout.h"
#include "engine/sampling/batch.h"

/// The fused operations, written plainly in ATen, whose autograd gives their gradients.
namespace millrace::twin {

inline at::Tensor indices(std::span<const std::uint32_t> values) {
  at::Tensor tensor = at::empty({std::ssize(values)}, at::kLong);
  std::ranges::copy(values, tensor.data_ptr<std::int64_t>());
  return tensor;
}

inline at::Tensor mean_and_self(const at::Tensor& rows, const Block& block,
                                const at::Tensor& selves) {
  const at::Tensor degrees = indices(block.offsets).diff();
  const at::Tensor sums = at::zeros({degrees.size(0), rows.size(1)}, rows.options())
                              .index_add(0, at::repeat_interleave(degrees),
                                         rows.index_select(0, indices(block.sources)));
  return at::cat({sums.div(degrees.clamp_min(1).unsqueeze(1)), rows.index_select(0, selves)}, 1);
}

inline at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                        const std::optional<Dropout>& activation) {
  at::Tensor output = input.mm(weight).add(bias);
  if (!activation) return output;
  const at::Tensor mask = at::empty(output.sizes(), at::kBool);
  auto kept = mask.accessor<bool, 2>();
  for (std::int64_t row = 0; row < mask.size(0); ++row) {
    for (std::int64_t column = 0; column < mask.size(1); ++column)
      kept[row][column] = activation->keeps(row, column);
  }
  return output.relu().mul(mask).div(1 - activation->rate);
}

/// Equal to rounding: within `tolerance` of the largest expected value.
inline testing::AssertionResult close(const at::Tensor& actual, const at::Tensor& expected,
                                      double tolerance = 1e-5) {
  if (actual.sizes() != expected.sizes()) {
    return testing::AssertionFailure() << actual.sizes() << " is not " << expected.sizes();
  }
  const auto error = actual.sub(expected).abs().max().item<double>();
  if (error <= tolerance * expected.abs().max().item<double>()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << error;
}

}  // namespace millrace::twin
