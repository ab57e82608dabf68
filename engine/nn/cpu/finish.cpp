#include <algorithm>
#include <array>
#include <cmath>

#include "engine/nn/autograd.h"
#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/row_math.h"

namespace millrace {
namespace {

/// One use of the operation, kept for its backward pass. Without a layer norm, the weight is ones
/// and the bias zeros.
struct Finish {
  NormKind kind;
  std::optional<Dropout> activation;
  std::size_t width;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor output;
  float* normalized;
  float* scales;  ///< One for each row.
  std::vector<float> ones;

  const Dropout* dropout() const { return activation ? &*activation : nullptr; }
  float dot(const float* a, const float* b) const {
    float sum = 0;
    dot_rows(std::array{a}, b, 1, width, &sum);
    return sum;
  }
  float mean(const float* a, const float* b) const { return dot(a, b) / static_cast<float>(width); }
};

/// Changes `z` in place, and returns the factor.
float normalize(const Finish& op, std::span<float> z) {
  if (op.kind == NormKind::kNone) return 1;
  float square = 0;
  if (op.kind == NormKind::kLayer) {
    const float mean = op.mean(z.data(), op.ones.data());
    for (float& value : z) value -= mean;
    square = op.mean(z.data(), z.data());
  } else {
    for (float& value : z) value = value < 0 ? 0 : value;
    square = op.dot(z.data(), z.data());
  }
  const float scale = 1 / std::sqrt(square + RowNorm::kEpsilon);
  for (float& value : z) value *= scale;
  return scale;
}

void forward(const Finish& op, std::uint64_t first, std::uint64_t count, const float* input,
             const float* other) {
  auto* const output = op.output.data_ptr<float>();
  const auto* const weight = op.weight.const_data_ptr<float>();
  for (std::uint64_t row = first; row < first + count; ++row) {
    const std::size_t at = row * op.width;
    float* const z = op.normalized + at;
    std::copy_n(input + at, op.width, z);
    if (other) std::transform(z, z + op.width, other + at, z, std::plus());
    op.scales[row] = normalize(op, {z, op.width});
    std::transform(z, z + op.width, weight, output + at, std::multiplies());
    activate({row, 1, op.width}, op.bias.const_data_ptr<float>(), op.dropout(), output + at);
  }
}

/// `sums` gets the gradients of the weight and then of the bias.
void backward(const Finish& op, std::uint64_t first, std::uint64_t count, const float* gradient,
              float* out, float* sums) {
  const auto* const weight = op.weight.const_data_ptr<float>();
  const auto* const output = op.output.const_data_ptr<float>();
  const std::size_t width = op.width;
  for (std::uint64_t row = first; row < first + count; ++row) {
    const float* const z = op.normalized + row * width;
    float* const g = out + row * width;
    activation_gradient({row, 1, width}, op.dropout(), output + row * width, gradient + row * width,
                        g, width, sums + width);
    if (op.kind == NormKind::kNone) continue;
    for (std::size_t c = 0; c < width; ++c) {
      sums[c] += g[c] * z[c];
      g[c] *= weight[c];
    }
    const bool centred = op.kind == NormKind::kLayer;
    const float shift = centred ? op.mean(g, op.ones.data()) : 0;
    const float along = centred ? op.mean(g, z) : op.dot(g, z);
    const float scale = op.scales[row];
    for (std::size_t c = 0; c < width; ++c) g[c] = scale * (g[c] - shift - along * z[c]);
  }
}

}  // namespace

at::Tensor CpuContext::finish(const at::Tensor& input, const at::Tensor& other, const RowNorm& norm,
                              const std::optional<Dropout>& activation) {
  TORCH_CHECK(input.is_contiguous() &&
                  (!other.defined() || (other.is_contiguous() && other.sizes() == input.sizes())),
              "finish: the inputs differ in their shapes");
  const std::int64_t rows = input.size(0);
  const std::int64_t width = input.size(1);

  const bool learns = norm.kind == NormKind::kLayer;
  const Finish op{norm.kind,
                  activation,
                  static_cast<std::size_t>(width),
                  learns ? norm.weight.detach() : input.detach().new_ones({width}),
                  learns ? norm.bias.detach() : input.detach().new_zeros({width}),
                  tensor(input.sizes()),
                  array<float>(input.numel()).data(),
                  array<float>(rows).data(),
                  std::vector<float>(width, 1)};
  for_row_runs(rows, [&](std::uint64_t first, std::uint64_t count) {
    forward(op, first, count, input.const_data_ptr<float>(),
            other.defined() ? other.const_data_ptr<float>() : nullptr);
  });

  std::vector inputs{input};
  if (other.defined()) inputs.push_back(other);
  if (learns) inputs.insert(inputs.end(), {norm.weight, norm.bias});
  return with_gradient(
      op.output, inputs,
      [this, op, rows, width, learns, adds = other.defined()](const at::Tensor& gradient) {
        const at::Tensor out = tensor({rows, width});
        const at::Tensor sums = sum_over_rows(
            rows, 2 * width, [&](std::uint64_t first, std::uint64_t count, float* sum) {
              backward(op, first, count, gradient.const_data_ptr<float>(), out.data_ptr<float>(),
                       sum);
            });
        std::vector results(adds ? 2 : 1, out);
        if (learns)
          results.insert(results.end(), {sums.narrow(0, 0, width), sums.narrow(0, width, width)});
        return results;
      });
}

}  // namespace millrace
