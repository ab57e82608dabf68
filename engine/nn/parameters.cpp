#include "engine/nn/parameters.h"

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>

#include "engine/random.h"

namespace millrace {

Parameters::Parameters(std::int64_t count, std::uint64_t seed, at::Device device)
    : values_(at::zeros({count}, at::dtype(at::kFloat).device(device))),
      gradient_(at::zeros({count}, values_.options())),
      seed_(seed) {}

at::Tensor Parameters::add(at::IntArrayRef shape, double bound, double centre) {
  const std::int64_t count = c10::multiply_integers(shape);
  const at::Tensor drawn = at::zeros(shape, at::kFloat);
  const Random random(seed_, Purpose::kWeights);
  auto* const values = drawn.data_ptr<float>();
  for (std::int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(centre + bound * (2.0 * random.at(used_ + i).unit() - 1));
  }
  at::Tensor parameter = values_.narrow(0, used_, count).view(shape).copy_(drawn).detach();
  parameter.requires_grad_();
  parameter.mutable_grad() = gradient_.narrow(0, used_, count).view(shape);
  used_ += count;
  return parameter;
}

}  // namespace millrace
