#include <algorithm>

#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/dense.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/cpu/row_math.h"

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
        tile_rows_(kSparseDepth * (op.has_pairs() ? 2 : 1)),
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
      const std::size_t count = std::min(kPanel, op.inputs - first);
      const float* weight = row_of(op.weight, g * op.inputs + first);
      LineBuffer packed(op.has_pairs() ? count * depth() : 0);
      for (std::size_t i = 0; op.has_pairs() && i < count; ++i)
        pack_bf16_row(weight + i * op.outputs, op.outputs, &packed[i * depth()]);
      transpose(op.has_pairs() ? packed.data() : weight, count, depth(), depth(),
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
  /// What a part needs for one group of one tile.
  struct Scratch {
    Scratch(const Dense& op, std::size_t rows)
        : by_column(padded(op.outputs)),
          by_row(round_up(op.outputs, kSparseDepth)),
          words(op.has_pairs() ? rows * padded(op.outputs) : 0),
          transposed(op.unit == Bf16Unit::kAmx ? kSparseDepth * op.outputs : 0) {}

    std::vector<std::uint64_t> by_column;
    std::vector<std::uint64_t> by_row;
    LineBuffer words;  ///< The gradient in pairs.
    LineBuffer transposed;
  };

  static constexpr std::size_t kRunOfInputs = 128;
  static constexpr std::size_t kRowsMaskedAtOnce = 16;  ///< They stay in the first cache.

  /// A part's sum has a row for each output, and then the bias's.
  std::size_t sum_words() const { return width_ * stride_ + padded(width_); }
  std::size_t tile_words() const { return tile_rows_ * padded(width_) + kSparseDepth * stride_; }

  /// Of the product for the input, in words.
  std::size_t depth() const { return op_->has_pairs() ? ceil_div(op_->outputs, 2) : op_->outputs; }

  /// AMX takes a whole product in less time than vectors take its values that are not zero.
  bool may_skip_zeros() const { return op_->activation && op_->unit != Bf16Unit::kAmx; }

  // Where no product is sparse, the transposed weight can be in panels, which are read in order.
  std::size_t transposed_step() const { return may_skip_zeros() ? stride_ : kPanel; }
  std::size_t transposed_panel() const { return may_skip_zeros() ? kPanel : depth() * kPanel; }

  void sum_part(std::size_t part) const {
    const Dense& op = *op_;
    float* const sum = &sums_[part * sum_words()];
    float* const masked = &tiles_[part * tile_words()];
    std::fill_n(sum, sum_words(), 0.0F);
    Scratch scratch(op, tile_rows_);
    FetchList next(8192);
    LineBuffer written(*deferred_ ? kRowsMaskedAtOnce * width_ : 0);
    const std::size_t tiles = ceil_div(op.rows, tile_rows_);
    const std::size_t end = std::min(op.rows, tiles * (part + 1) / parts_ * tile_rows_);
    for (std::size_t row = tiles * part / parts_ * tile_rows_; row < end; row += tile_rows_) {
      const RowRange tile{row, std::min(tile_rows_, end - row), width_};
      for (std::size_t done = 0; done < tile.count; done += kRowsMaskedAtOnce) {
        const RowRange run{row + done, std::min(kRowsMaskedAtOnce, tile.count - done), width_};
        if (*deferred_) (*deferred_)(run.first, run.count, written.data());
        activation_gradient(
            run, op.dropout(),
            {bytes_of_row(op.output, run.first), op.output.scalar_type() == at::kBFloat16},
            *deferred_ ? written.data() : row_of(gradient_, run.first),
            masked + done * padded(width_), padded(width_), sum + width_ * stride_);
      }
      const std::size_t later = std::min(tile_rows_, end - row - tile.count);
      next.clear();
      if (!*deferred_) add_rows(next, gradient_, row + tile.count, later);
      if (op.activation) add_rows(next, op.output, row + tile.count, later);
      if (op.input_is_packed) {
        next.add(op.packed_row(row + tile.count),
                 later * op.groups * op.packed_words() * sizeof(float));
      } else {
        add_rows(next, op.input, row + tile.count, later);
      }
      for (std::size_t g = 0; g < op.groups; ++g) {
        const float* const slopes = masked + g * op.outputs;
        const bool sparse = add_to_weight(tile, g, slopes, masked + tile_rows_ * padded(width_),
                                          sum + g * op.outputs * stride_, scratch, next);
        if (of_input_.defined()) write_input(tile, g, slopes, sparse, scratch);
      }
    }
  }

  /// Copies a group's input to `x`, whose rows start on cache lines.
  void copy_input(RowRange tile, std::size_t g, float* x) const {
    const Dense& op = *op_;
    const float* const input = row_of(op.input, tile.first) + g * op.inputs;
    if (op.input_is_packed) {
      pair_packed_rows(op.packed_row(tile.first) + g * op.packed_words(), tile.count, op.inputs,
                       op.groups * op.packed_words(), x, stride_);
    } else if (op.has_pairs()) {
      pair_rows(input, tile.count, op.inputs, op.groups * op.inputs, x, stride_);
    } else {
      for (std::size_t i = 0; i < tile.count; ++i)
        std::copy_n(input + i * op.groups * op.inputs, op.inputs, x + i * stride_);
    }
  }

  /// Returns whether it skipped the zeros.
  bool add_to_weight(RowRange tile, std::size_t g, const float* slopes, float* x, float* sum,
                     Scratch& scratch, const FetchList& next) const {
    const Dense& op = *op_;
    copy_input(tile, g, x);
    Product product{.rows = op.outputs,
                    .depth = tile.count,
                    .width = op.inputs,
                    .a = slopes,
                    .a_row = 1,
                    .a_step = padded(width_),
                    .b = x,
                    .b_step = stride_,
                    .out = sum,
                    .out_row = stride_,
                    .adds = true,
                    .fetch = op.share(next, g)};
    if (op.has_pairs()) {
      product.depth = ceil_div(tile.count, 2);
      product.a = scratch.words.data();
      product.a_step = padded(op.outputs);
      pair_rows(slopes, tile.count, op.outputs, padded(width_), scratch.words.data(),
                product.a_step);
    }
    if (op.unit == Bf16Unit::kAmx) {
      transpose(product.a, product.depth, op.outputs, product.a_step, scratch.transposed.data(),
                kSparseDepth);
      product.a = scratch.transposed.data();
      product.a_row = kSparseDepth;
      product.a_step = 1;
    }
    const bool marks_rows = of_input_.defined() && !op.has_pairs();
    const bool sparse =
        may_skip_zeros() &&
        2 * mark_nonzeros(product.a, product.depth, op.outputs, product.a_step,
                          scratch.by_column.data(), marks_rows ? scratch.by_row.data() : nullptr) <
            product.depth * op.outputs;
    if (sparse) {
      (op.has_pairs() ? multiply_sparse_bf16 : multiply_sparse)(product, scratch.by_column.data());
    } else {
      op.multiply_dense(product);
    }
    return sparse;
  }

  void write_input(RowRange tile, std::size_t g, const float* slopes, bool sparse,
                   Scratch& scratch) const {
    const Dense& op = *op_;
    for (std::size_t first = 0; first < tile.count; first += kSparseDepth) {
      Product product{.rows = std::min(kSparseDepth, tile.count - first),
                      .depth = depth(),
                      .width = op.inputs,
                      .a = slopes + first * padded(width_),
                      .a_row = padded(width_),
                      .b = &transposed_[g * op.outputs * stride_],
                      .b_step = transposed_step(),
                      .b_panel = transposed_panel(),
                      .out = row_of(of_input_, tile.first + first) + g * op.inputs,
                      .out_row = op.groups * op.inputs};
      if (op.has_pairs()) {
        for (std::size_t i = 0; i < product.rows; ++i)
          pack_bf16_row(product.a + i * product.a_row, op.outputs,
                        &scratch.words[i * padded(depth())]);
        product.a = scratch.words.data();
        product.a_row = padded(depth());
        if (sparse)
          mark_nonzeros(product.a, product.rows, depth(), product.a_row, scratch.by_column.data(),
                        scratch.by_row.data());
      }
      if (!sparse) op.multiply_dense(product);
      for (std::size_t k = 0; sparse && k < depth(); k += kSparseDepth) {
        Product piece = product;
        piece.a += k;
        piece.b += k * stride_;
        piece.adds = k > 0;
        (op.has_pairs() ? multiply_sparse_bf16 : multiply_sparse)(piece, &scratch.by_row[k]);
      }
    }
  }

  /// Adds the later parts' words to the first's, in order.
  void add_parts(std::size_t first, std::size_t count) const {
    constexpr float kOne = 1;
    std::vector<const float*> later;
    later.reserve(parts_);
    for (std::size_t part = 1; part < parts_; ++part)
      later.push_back(&sums_[part * sum_words() + first]);
    sum_rows(later, &kOne, 0, count, /*adds=*/true, &sums_[first]);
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
  std::size_t tile_rows_;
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
