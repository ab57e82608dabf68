#include <algorithm>

#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/dense.h"
#include "engine/nn/cpu/products.h"

namespace millrace {
namespace {

/// Each part has a sum of the weight's size, and a joined layer's is large.
std::size_t parts_of(const Dense& op, std::size_t threads) {
  const std::size_t parts = gradient_parts(op.rows, threads);
  return op.is_joined ? std::min(parts, 2 * threads) : parts;
}

/// Each tile of the gradient is masked, summed for the bias and used in both products while it is
/// in cache. ReLU and dropout leave most of it zero, and then only the rest is multiplied, which
/// gives the same bits.
class DenseBackward {
 public:
  DenseBackward(CpuContext& context, const Dense& op, at::Tensor gradient,
                const GradientRows& deferred)
      : op_(&op),
        gradient_(std::move(gradient)),
        deferred_(&deferred),
        width_(op.groups * op.outputs),
        stride_(padded(op.inputs)),
        parts_(parts_of(op, context.threads())),
        sums_(context.array<float>(parts_ * sum_words())),
        tiles_(context.array<float>(parts_ * tile_words())) {
    if (!op.input.requires_grad()) return;
    of_input_ = context.tensor(op.input.sizes());
    transposed_ = context.array<float>(width_ * stride_);
    const std::size_t panels = ceil_div(op.inputs, kPanel);
    context.parallel(op.groups * panels, [&](std::uint64_t task) {
      const std::size_t g = task / panels;
      const std::size_t first = task % panels * kPanel;
      transpose(row_of(op.weight, g * op.inputs + first), std::min(kPanel, op.inputs - first),
                op.outputs, op.outputs,
                &transposed_[g * op.outputs * stride_ + task % panels * transposed_panel()],
                transposed_step());
    });
  }

  std::vector<at::Tensor> run(CpuContext& context) const {
    context.parallel(parts_, [&](std::uint64_t part) { sum_part(part); });
    const at::Tensor of_weight = context.tensor(op_->weight.sizes());
    const std::size_t runs = ceil_div(op_->inputs, kRunOfInputs);
    context.parallel(op_->groups * runs, [&](std::uint64_t task) {
      add_parts(task / runs, task % runs * kRunOfInputs, of_weight);
    });
    add_parts(width_ * stride_, width_);
    return {of_input_, of_weight,
            context.view(&sums_[width_ * stride_], {op_->output.size(1)}, at::kFloat)};
  }

 private:
  /// Marks for one group of one tile.
  struct Marks {
    std::vector<std::uint64_t> by_column;
    std::vector<std::uint64_t> by_row;
  };

  static constexpr std::size_t kRunOfInputs = 128;

  /// A part's sum has a row for each output, and then the bias's.
  std::size_t sum_words() const { return width_ * stride_ + padded(width_); }
  std::size_t tile_words() const { return kSparseDepth * (padded(width_) + stride_); }

  // Without an activation no product is sparse, so the transposed weight can be in panels, which
  // are read in order.
  std::size_t transposed_step() const { return op_->activation ? stride_ : kPanel; }
  std::size_t transposed_panel() const { return op_->activation ? kPanel : op_->outputs * kPanel; }

  void sum_part(std::size_t part) const {
    const Dense& op = *op_;
    float* const sum = &sums_[part * sum_words()];
    float* const masked = &tiles_[part * tile_words()];
    std::fill_n(sum, sum_words(), 0.0F);
    Marks marks{std::vector<std::uint64_t>(padded(op.outputs)),
                std::vector<std::uint64_t>(round_up(op.outputs, kSparseDepth))};
    FetchList next(8192);
    std::vector<float> written(*deferred_ ? kSparseDepth * width_ : 0);
    const std::size_t tiles = ceil_div(op.rows, kSparseDepth);
    const std::size_t end = std::min(op.rows, tiles * (part + 1) / parts_ * kSparseDepth);
    for (std::size_t row = tiles * part / parts_ * kSparseDepth; row < end; row += kSparseDepth) {
      const RowRange tile{row, std::min(kSparseDepth, end - row), width_};
      if (*deferred_) (*deferred_)(row, tile.count, written.data());
      activation_gradient(tile, op.dropout(), row_of(op.output, row),
                          *deferred_ ? written.data() : row_of(gradient_, row), masked,
                          padded(width_), sum + width_ * stride_);
      const std::size_t later = std::min(kSparseDepth, end - row - tile.count);
      next.clear();
      if (!*deferred_) add_rows(next, gradient_, row + tile.count, later);
      if (op.activation) add_rows(next, op.output, row + tile.count, later);
      add_rows(next, op.input, row + tile.count, later);
      for (std::size_t g = 0; g < op.groups; ++g) multiply_group(tile, g, masked, sum, marks, next);
    }
  }

  void multiply_group(RowRange tile, std::size_t g, float* masked, float* sum, Marks& marks,
                      const FetchList& next) const {
    const Dense& op = *op_;
    const float* const slopes = masked + g * op.outputs;
    // The copy's rows start on cache lines.
    float* const x = masked + kSparseDepth * padded(width_);
    const float* const input = row_of(op.input, tile.first) + g * op.inputs;
    for (std::size_t i = 0; i < tile.count; ++i)
      std::copy_n(input + i * op.groups * op.inputs, op.inputs, x + i * stride_);
    const bool sparse =
        op.activation &&
        2 * mark_nonzeros(slopes, tile.count, op.outputs, padded(width_), marks.by_column.data(),
                          of_input_.defined() ? marks.by_row.data() : nullptr) <
            tile.count * op.outputs;

    const Product of_weight{.rows = op.outputs,
                            .depth = tile.count,
                            .width = op.inputs,
                            .a = slopes,
                            .a_row = 1,
                            .a_step = padded(width_),
                            .b = x,
                            .b_step = stride_,
                            .out = sum + g * op.outputs * stride_,
                            .out_row = stride_,
                            .adds = true,
                            .fetch = op.share(next, g)};
    if (sparse) {
      multiply_sparse(of_weight, marks.by_column.data());
    } else {
      multiply(of_weight);
    }
    if (!of_input_.defined()) return;

    const Product of_input{.rows = tile.count,
                           .depth = op.outputs,
                           .width = op.inputs,
                           .a = slopes,
                           .a_row = padded(width_),
                           .b = &transposed_[g * op.outputs * stride_],
                           .b_step = transposed_step(),
                           .b_panel = transposed_panel(),
                           .out = row_of(of_input_, tile.first) + g * op.inputs,
                           .out_row = op.groups * op.inputs};
    if (!sparse) multiply(of_input);
    for (std::size_t k = 0; sparse && k < op.outputs; k += kSparseDepth) {
      Product piece = of_input;
      piece.a += k;
      piece.b += k * stride_;
      piece.adds = k > 0;
      multiply_sparse(piece, &marks.by_row[k]);
    }
  }

  /// Adds the later parts' words to the first's, in order.
  void add_parts(std::size_t first, std::size_t count) const {
    const std::span sum = sums_.subspan(first, count);
    for (std::size_t part = 1; part < parts_; ++part)
      std::ranges::transform(sum, sums_.subspan(part * sum_words() + first, count), sum.begin(),
                             std::plus());
  }

  /// Likewise for a run of a group's inputs, which it then writes in the weight's order.
  void add_parts(std::size_t g, std::size_t first, const at::Tensor& of_weight) const {
    const Dense& op = *op_;
    const std::size_t count = std::min(kRunOfInputs, op.inputs - first);
    const std::size_t corner = g * op.outputs * stride_ + first;
    for (std::size_t j = 0; j < op.outputs; ++j) add_parts(corner + j * stride_, count);
    transpose(&sums_[corner], op.outputs, count, stride_, row_of(of_weight, g * op.inputs + first),
              op.outputs);
  }

  const Dense* op_;
  at::Tensor gradient_;
  const GradientRows* deferred_;
  std::size_t width_;
  std::size_t stride_;  ///< Of rows that have a value for each of a group's inputs.
  std::size_t parts_;
  std::span<float> sums_;
  std::span<float> tiles_;  ///< For each part, the masked gradient and then the input.
  std::span<float> transposed_;
  at::Tensor of_input_;
};

}  // namespace

std::vector<at::Tensor> dense_gradient(CpuContext& context, const Dense& op,
                                       const at::Tensor& gradient, const GradientRows& deferred) {
  return DenseBackward(context, op, gradient, deferred).run(context);
}

}  // namespace millrace
