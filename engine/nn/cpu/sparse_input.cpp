#include "engine/nn/cpu/sparse_input.h"

#include <algorithm>

#include "base/clock.h"
#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/cpu/row_maker.h"
#include "engine/nn/cpu/row_math.h"

namespace millrace {
namespace {

/// Writes a run of the gradient from before the activation to `out`, and adds its rows to
/// `of_bias`.
void mask_rows(CpuContext& context, const Dense& op, const at::Tensor& gradient,
               const GradientRows& deferred, RowRange rows, float* out, float* of_bias) {
  const std::size_t tiles = ceil_div(rows.count, kSparseDepth);
  std::vector<float> sums(tiles * rows.width);
  context.parallel(tiles, [&](std::uint64_t i) {
    const std::size_t done = i * kSparseDepth;
    const RowRange tile{rows.first + done, std::min(kSparseDepth, rows.count - done), rows.width};
    float* const masked = out + done * rows.width;
    if (deferred) deferred(tile.first, tile.count, masked);
    activation_gradient(tile, op.dropout(), row_of(op.output, tile.first),
                        deferred ? masked : row_of(gradient, tile.first), masked, rows.width,
                        &sums[i * rows.width]);
  });
  for (std::size_t i = 0; i < tiles; ++i)
    std::transform(of_bias, of_bias + rows.width, &sums[i * rows.width], of_bias, std::plus());
}

}  // namespace

bool has_sparse_input(const Dense& op, const RowMaker* maker) {
  constexpr std::size_t kFewestInputs = 256;
  if (op.groups > 1 || op.inputs < kFewestInputs || op.rows == 0 || op.input.requires_grad())
    return false;
  const std::size_t probes = std::min<std::size_t>(op.rows, 8);
  const std::size_t most = probes * op.inputs / 8;
  std::vector<std::uint32_t> columns(op.inputs);
  std::size_t found = 0;
  for (std::size_t i = 0; i < probes && found < most; ++i) {
    const std::size_t row = i * op.rows / probes;
    if (maker) {
      maker->read_ahead(row, 1);
      maker->fill(row, 1, /*fetched=*/false, row_of(op.input, row));
    }
    found += list_nonzeros(row_of(op.input, row), columns).size();
  }
  return found < most;
}

double multiply_sparse_input(const Dense& op, const RowMaker* maker, const float* bias,
                             std::size_t first, std::size_t end) {
  constexpr std::size_t kTile = 8;
  std::vector<std::uint32_t> columns(op.inputs);
  std::vector<const float*> terms;
  std::vector<float> values;
  const float* const weight = row_of(op.weight, 0);
  double making = 0;
  if (maker) maker->read_ahead(first, end - first);
  for (std::size_t row = first; row < end; ++row) {
    if (maker && (row - first) % kTile == 0) {
      Stopwatch watch;
      maker->fill(row, std::min(kTile, end - row), /*fetched=*/false, row_of(op.input, row));
      making += watch.lap();
    }
    const float* const input = row_of(op.input, row);
    terms.clear();
    values.clear();
    for (const std::uint32_t column : list_nonzeros(input, columns)) {
      terms.push_back(weight + column * op.outputs);
      values.push_back(input[column]);
    }
    sum_rows(terms, values.data(), 1, op.outputs, /*adds=*/false, row_of(op.output, row));
    activate({row, 1, op.outputs}, bias, op.dropout(), row_of(op.output, row));
  }
  return making;
}

/// A task owns a run of the weight's rows and adds to them in the order of the input's, so there
/// are no partial sums. The gradient is masked in chunks no larger than the weight.
std::vector<at::Tensor> sparse_input_gradient(CpuContext& context, const Dense& op,
                                              const at::Tensor& gradient,
                                              const GradientRows& deferred) {
  const at::Tensor of_weight = context.tensor(op.weight.sizes());
  const at::Tensor of_bias = context.tensor({op.weight.size(1)}).zero_();
  const std::size_t chunk = std::min(op.rows, op.inputs);
  float* const masked = context.array<float>(chunk * op.outputs).data();
  const std::size_t run =
      round_up(ceil_div(op.inputs, std::size_t{2} * context.threads()), kSparseDepth);
  for (std::size_t first = 0; first < op.rows; first += chunk) {
    const RowRange rows{first, std::min(chunk, op.rows - first), op.outputs};
    mask_rows(context, op, gradient, deferred, rows, masked, of_bias.data_ptr<float>());
    context.parallel(ceil_div(op.inputs, run), [&](std::uint64_t task) {
      std::vector<std::uint32_t> columns(std::min(run, op.inputs - task * run));
      float* const out = row_of(of_weight, task * run);
      if (first == 0) std::fill_n(out, columns.size() * op.outputs, 0.0F);
      const float* input = row_of(op.input, first) + task * run;
      for (std::size_t i = 0; i < rows.count; ++i, input += op.inputs)
        add_to_rows(list_nonzeros(input, columns), input, masked + i * op.outputs, op.outputs, out);
    });
  }
  return {{}, of_weight, of_bias};
}

}  // namespace millrace
