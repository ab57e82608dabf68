#include <algorithm>

#include "engine/nn/autograd.h"
#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/matmul.h"
#include "engine/nn/model_shape.h"

namespace millrace {
namespace {

/// One use of a dense layer, kept for its backward pass.
struct Dense {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor output;
  std::optional<Dropout> activation;

  std::int64_t rows() const { return input.size(0); }
  std::int64_t groups() const { return output.size(1) / weight.size(1); }
  // Of one group.
  std::int64_t inputs() const { return weight.size(0) / groups(); }
  std::int64_t outputs() const { return weight.size(1); }
  std::uint64_t tiles() const { return ceil_div(rows(), kTileRows); }
  const Dropout* dropout() const { return activation ? &*activation : nullptr; }

  RowRange tile(std::uint64_t index) const {
    const std::uint64_t first = index * kTileRows;
    return {first, std::min(kTileRows, rows() - first), static_cast<std::size_t>(output.size(1))};
  }

  TileShape shape(RowRange range) const {
    return {static_cast<std::int64_t>(range.count), inputs(), outputs(), groups()};
  }
};

float* row_of(const at::Tensor& matrix, std::uint64_t row) {
  return matrix.data_ptr<float>() + row * matrix.stride(0);
}

void forward(const CpuContext& context, const Dense& op, const at::Tensor& bias) {
  context.parallel(op.tiles(), [&](std::uint64_t index) {
    const RowRange tile = op.tile(index);
    float* const out = row_of(op.output, tile.first);
    const TileShape shape = op.shape(tile);
    for (std::int64_t g = 0; g < shape.groups; ++g) {
      multiply_tile(context.library(), shape, row_of(op.input, tile.first) + g * shape.inputs,
                    row_of(op.weight, g * shape.inputs), out + g * shape.outputs);
    }
    activate(tile, bias.const_data_ptr<float>(), op.dropout(), out);
  });
}

/// Adds the later parts to the first, in order.
void sum_parts(const CpuContext& context, const at::Tensor& parts) {
  constexpr std::uint64_t kValuesPerTask = 8192;
  const std::uint64_t size = parts.stride(0);
  if (parts.size(0) == 1) return;
  context.parallel(ceil_div(size, kValuesPerTask), [&](std::uint64_t task) {
    const std::uint64_t first = task * kValuesPerTask;
    const std::uint64_t count = std::min(kValuesPerTask, size - first);
    float* const sum = row_of(parts, 0) + first;
    for (std::int64_t part = 1; part < parts.size(0); ++part) {
      std::transform(sum, sum + count, row_of(parts, part) + first, sum, std::plus());
    }
  });
}

/// Each tile of the gradient is masked, summed for the bias and used in both products while it is
/// in cache, so the masked gradient never reaches memory.
std::vector<at::Tensor> backward(CpuContext& context, const Dense& op, const at::Tensor& gradient) {
  const auto parts = static_cast<std::int64_t>(gradient_parts(op.rows(), context.threads()));
  // A part's last rows are for the bias.
  const std::int64_t height = op.weight.size(0);
  const at::Tensor sums = context.tensor({parts, height + op.groups(), op.outputs()});
  const at::Tensor masked = context.tensor({parts, kTileRows, op.output.size(1)});
  at::Tensor input_gradient;
  at::Tensor transposed;
  if (op.input.requires_grad()) {
    input_gradient = context.tensor(op.input.sizes());
    transposed = context.tensor({op.groups(), op.outputs(), op.inputs()})
                     .copy_(op.weight.view({op.groups(), op.inputs(), op.outputs()}).mT());
  }

  context.parallel(parts, [&](std::uint64_t part) {
    float* const sum = row_of(sums, part);
    float* const g = row_of(masked, part);
    std::fill_n(sum, sums.stride(0), 0.0F);
    for (auto index = op.tiles() * part / parts; index < op.tiles() * (part + 1) / parts; ++index) {
      const RowRange tile = op.tile(index);
      const TileShape shape = op.shape(tile);
      activation_gradient(tile, op.dropout(), row_of(op.output, tile.first),
                          row_of(gradient, tile.first), g, sum + height * shape.outputs);
      for (std::int64_t group = 0; group < shape.groups; ++group) {
        const std::int64_t column = group * shape.inputs;
        const float* const its_g = g + group * shape.outputs;
        add_outer_products(context.library(), shape, row_of(op.input, tile.first) + column, its_g,
                           sum + column * shape.outputs);
        if (!input_gradient.defined()) continue;
        multiply_tile(context.library(), {shape.rows, shape.outputs, shape.inputs, shape.groups},
                      its_g, row_of(transposed, group),
                      row_of(input_gradient, tile.first) + column);
      }
    }
  });
  sum_parts(context, sums);
  return {input_gradient, sums[0].narrow(0, 0, height), sums[0].slice(0, height).view(-1)};
}

}  // namespace

at::Tensor CpuContext::dense(const at::Tensor& input, const at::Tensor& weight,
                             const at::Tensor& bias, const std::optional<Dropout>& activation) {
  TORCH_CHECK(input.is_contiguous() && weight.is_contiguous() && bias.is_contiguous() &&
                  input.size(1) == weight.size(0) && bias.size(0) % weight.size(1) == 0,
              "dense: cannot apply ", weight.sizes(), " and ", bias.sizes(), " to ", input.sizes());
  const Dense op{input, weight, tensor({input.size(0), bias.size(0)}), activation};
  forward(*this, op, bias);
  return with_gradient(op.output, {input, weight, bias}, [this, op](const at::Tensor& gradient) {
    return backward(*this, op, gradient);
  });
}

}  // namespace millrace
