#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace millrace {

/// A model's parameters as slices of one array, and their gradients as slices of another, so that
/// the all-reduce, the optimizer and a copy of the weights are one call each.
class Parameters {
 public:
  /// Makes room for `count` values in all.
  Parameters(std::int64_t count, std::uint64_t seed, at::Device device);

  /// The next parameter, drawn uniformly from within `bound` of `centre`. Autograd adds into its
  /// gradient.
  at::Tensor add(at::IntArrayRef shape, double bound, double centre = 0);

  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradient() const { return gradient_; }

 private:
  at::Tensor values_;
  at::Tensor gradient_;
  std::uint64_t seed_;
  std::int64_t used_ = 0;
};

}  // namespace millrace
