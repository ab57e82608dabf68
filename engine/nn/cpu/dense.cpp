#include "engine/nn/cpu/dense.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "base/clock.h"
#include "engine/nn/autograd.h"
#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/kept_product.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/cpu/row_maker.h"
#include "engine/nn/cpu/sparse_input.h"

namespace millrace {
namespace {

constexpr std::size_t kFewestTileRows = 24;
/// An input and an output that take more will have left the caches when they are next read.
constexpr std::size_t kLargestCached = 48 * kMiB;
constexpr std::size_t kMostFetches = 12'000;

/// Whether to compute only what dropout keeps.
bool skips_dropped(const Dense& op) {
  return op.is_joined && op.groups == 1 && op.activation &&
         KeptProduct::is_faster(op.inputs, op.activation->rate);
}

/// A tile's rows are gathered, multiplied and activated while they are in a core's cache, and the
/// next tile's are fetched during the product.
class DenseForward {
 public:
  DenseForward(CpuContext& context, const Dense& op, const RowMaker* maker, const at::Tensor& bias,
               Precision precision)
      : op_(&op),
        maker_(maker),
        bias_(bias.const_data_ptr<float>()),
        rounds_(precision == Precision::kBf16),
        keeps_input_(at::GradMode::is_enabled()),
        streams_(op.input.nbytes() + op.output.nbytes() > kLargestCached),
        depth_(op.has_pairs() ? op.packed_words() : op.inputs),
        panels_(context.array<float>(op.groups * group_words())) {
    const std::size_t each = ceil_div(op.outputs, kPanel);
    context.parallel(op.groups * each, [&](std::uint64_t panel) {
      const std::size_t column = panel % each * kPanel;
      float* const out = &panels_[panel * depth_ * kPanel];
      (op.has_pairs() ? pack_bf16_panel : pack_panel)(
          row_of(op.weight, panel / each * op.inputs) + column, op.inputs,
          std::min(kPanel, op.outputs - column), op.outputs, out);
      if (rounds_ && !op.has_pairs()) round_to_bf16(out, depth_ * kPanel, out);
    });
  }

  /// Two tiles, and what they are made from, should fit the second cache.
  std::size_t tile_rows() const {
    constexpr std::size_t kTileBytes = 256 * kKiB;
    const std::size_t bytes =
        op_->groups * (op_->inputs + op_->outputs) * sizeof(float) +
        (maker_ ? maker_->bytes_read() / std::max<std::size_t>(1, op_->rows) : 0);
    return kFewestTileRows * std::clamp<std::size_t>(kTileBytes / bytes / kFewestTileRows, 1, 4);
  }

  void round_rows(const float* rows, std::size_t count, float* out) const {
    const auto round = op_->has_pairs() ? pack_bf16_row : round_to_bf16;
    for (std::size_t i = 0; i < count * op_->groups; ++i)
      round(rows + i * op_->inputs, op_->inputs, out + i * depth_);
  }

  /// Returns the seconds that went on making the input.
  double run(std::size_t first, std::size_t end) const {
    const Dense& op = *op_;
    const std::size_t tile = tile_rows();
    FetchList next(kMostFetches);
    const std::size_t in = op.groups * op.inputs;
    const std::size_t out = op.groups * op.outputs;
    const bool narrows = op.output.scalar_type() == at::kBFloat16;
    LineBuffer made(maker_ ? tile * in : 0);
    LineBuffer rounded(rounds_ ? tile * op.groups * depth_ : 0);
    LineBuffer sums(tile * out);
    Stopwatch watch;
    double making = 0;
    bool fetched = false;
    if (maker_) maker_->read_ahead(first, end - first);
    for (std::size_t row = first; row < end; row += tile) {
      const std::size_t count = std::min(tile, end - row);
      const std::size_t later = std::min(tile, end - row - count);
      next.clear();
      const float* rows = row_of(op.input, row);
      if (maker_) {
        maker_->fill(row, count, fetched, made.data());
        rows = made.data();
        fetched = maker_->locate(row + count, later, next);
      } else {
        add_rows(next, op.input, row + count, later);
      }
      making += watch.lap();
      if (rounds_) round_rows(rows, count, rounded.data());
      if (keeps_input_ && op.input_is_packed) {
        store(rounded.data(), count * op.groups * depth_ * sizeof(float), op.packed_row(row));
      } else if (keeps_input_ && maker_) {
        store(rows, count * in * sizeof(float), row_of(op.input, row));
      }
      for (std::size_t g = 0; g < op.groups; ++g) {
        op.multiply_dense({.rows = count,
                           .depth = depth_,
                           .width = op.outputs,
                           .a = (rounds_ ? rounded.data() : rows) + g * depth_,
                           .a_row = op.groups * depth_,
                           .b = &panels_[g * group_words()],
                           .b_step = kPanel,
                           .b_panel = depth_ * kPanel,
                           .out = &sums[g * op.outputs],
                           .out_row = out,
                           .fetch = op.share(next, g)});
      }
      activate({row, count, out}, bias_, op.dropout(), sums.data());
      if (narrows) pack_bf16_row(sums.data(), count * out, sums.data());
      store(sums.data(), count * out * op.output.itemsize(), bytes_of_row(op.output, row));
      watch.lap();
    }
    if (streams_) end_streaming();
    return making;
  }

 private:
  std::size_t group_words() const { return depth_ * round_up(op_->outputs, kPanel); }

  void store(const float* words, std::size_t bytes, void* out) const {
    if (streams_) {
      stream_to_memory({reinterpret_cast<const std::byte*>(words), bytes}, out);
    } else {
      std::memcpy(out, words, bytes);
    }
  }

  const Dense* op_;
  const RowMaker* maker_;
  const float* bias_;
  bool rounds_;
  bool keeps_input_;  ///< For the backward pass.
  bool streams_;
  std::size_t depth_;
  std::span<float> panels_;
};

/// The same by a KeptProduct. Its tiles are taller, to read the weight less often, so the next tile
/// is fetched and made in pieces, one for each slice of the depth.
class KeptForward {
 public:
  static constexpr std::size_t kTileRows = 64;

  KeptForward(CpuContext& context, const Dense& op, const RowMaker& maker, const at::Tensor& bias)
      : op_(&op),
        maker_(&maker),
        bias_(bias.const_data_ptr<float>()),
        slices_(ceil_div(op.inputs, kSlice)),
        packed_(context.array<float>(slices_ * kSlice * op.outputs)) {
    context.parallel(slices_, [&](std::uint64_t slice) {
      KeptProduct::pack(row_of(op.weight, slice * kSlice), depth_of(slice), op.outputs,
                        packed(slice));
    });
  }

  double run(std::size_t first, std::size_t end) const {
    const Dense& op = *op_;
    KeptProduct product;
    std::vector<std::uint64_t> kept(kTileRows * ceil_div(op.outputs, 64));
    FetchList next(kMostFetches);
    Stopwatch watch;
    maker_->read_ahead(first, end - first);
    // Nothing hides the wait for the first tile, so it is short.
    std::size_t later = std::min(kTileRows / 4, end - first);
    maker_->fill(first, later, /*fetched=*/false, row_of(op.input, first));
    double making = watch.lap();
    for (std::size_t row = first; row < end;) {
      const RowRange tile{row, later, op.outputs};
      later = std::min({kTileRows, 2 * later, end - row - tile.count});
      mark_kept(tile, *op.dropout(), kept.data());
      product.start(tile.count, op.outputs, kept.data());
      for (std::size_t slice = 0; slice < slices_; ++slice) {
        const std::size_t piece = row + tile.count + later * slice / slices_;
        const std::size_t count = later * (slice + 1) / slices_ - later * slice / slices_;
        next.clear();
        const bool fetched = maker_->locate(piece, count, next);
        add_rows(next, op.input, piece, count);
        if (slice + 1 == slices_) add_rows(next, op.output, row, tile.count);
        product.add(row_of(op.input, row) + slice * kSlice, op.inputs, depth_of(slice),
                    packed(slice), next.lines());
        watch.lap();
        maker_->fill(piece, count, fetched, row_of(op.input, piece));
        making += watch.lap();
      }
      product.write(row_of(op.output, row));
      activate(tile, bias_, op.dropout(), row_of(op.output, row));
      row += tile.count;
    }
    return making;
  }

 private:
  static constexpr std::size_t kSlice = KeptProduct::kSlice;

  std::size_t depth_of(std::size_t slice) const {
    return std::min(kSlice, op_->inputs - slice * kSlice);
  }
  float* packed(std::size_t slice) const { return &packed_[slice * kSlice * op_->outputs]; }

  const Dense* op_;
  const RowMaker* maker_;
  const float* bias_;
  std::size_t slices_;
  std::span<float> packed_;
};

}  // namespace

at::Tensor CpuContext::dense(const DenseInput& input, const at::Tensor& weight,
                             const at::Tensor& bias, const std::optional<Dropout>& activation) {
  return dense_as(at::kFloat, input, weight, bias, activation);
}

Source CpuContext::dense_for_aggregate(const DenseInput& input, const at::Tensor& weight,
                                       const at::Tensor& bias, const Dropout& activation) {
  return {.hidden = dense_as(unit_ == Bf16Unit::kNone ? at::kFloat : at::kBFloat16, input, weight,
                             bias, activation),
          .only_aggregated = true};
}

at::Tensor CpuContext::dense_as(at::ScalarType type, const DenseInput& input,
                                const at::Tensor& weight, const at::Tensor& bias,
                                const std::optional<Dropout>& activation) {
  const at::Tensor& rows = input.rows;
  TORCH_CHECK(rows.is_contiguous() && weight.is_contiguous() && bias.is_contiguous() &&
                  rows.size(1) == weight.size(0) && bias.size(0) % weight.size(1) == 0,
              "dense: cannot apply ", weight.sizes(), " and ", bias.sizes(), " to ", rows.sizes());
  const RowMaker* const maker = input.maker.get();
  Dense op(rows, weight, tensor({rows.size(0), bias.size(0)}, type), activation);
  op.unit = unit_;
  op.input_is_packed = op.has_pairs() && maker != nullptr;
  op.is_joined = maker != nullptr && maker->has_parts();
  // A run's first tile waits for its rows, so runs are as long as still keeps the threads level.
  const auto in_runs = [&](std::size_t tile, const auto& multiply_run) {
    const std::size_t run = tile * std::clamp<std::size_t>(op.rows / tile / 8 / threads_, 1, 32);
    parallel(ceil_div(op.rows, run), [&](std::uint64_t task) {
      const double making = multiply_run(task * run, std::min(op.rows, (task + 1) * run));
      if (maker && maker->reads_table()) gather_seconds_ += making;
    });
  };
  // The product for sparse inputs packs no weights, which for one row would take most of the time.
  const bool is_one_row = op.rows == 1 && op.groups == 1 && !at::GradMode::is_enabled();
  const bool sparse = precision_ == Precision::kF32 && (is_one_row || has_sparse_input(op, maker));
  if (sparse) {
    in_runs(kFewestTileRows, std::bind_front(multiply_sparse_input, std::cref(op), maker,
                                             bias.const_data_ptr<float>()));
  } else if (precision_ == Precision::kF32 && skips_dropped(op)) {
    const KeptForward forward(*this, op, *maker, bias);
    in_runs(KeptForward::kTileRows, std::bind_front(&KeptForward::run, &forward));
  } else {
    const DenseForward forward(*this, op, maker, bias, precision_);
    in_runs(forward.tile_rows(), std::bind_front(&DenseForward::run, &forward));
  }
  const auto deferred = std::make_shared<GradientRows>();
  at::Tensor output = with_gradient(
      op.output, {rows, weight, bias}, [this, op, sparse, deferred](const at::Tensor& gradient) {
        TORCH_CHECK(is_stand_in(gradient) == static_cast<bool>(*deferred),
                    "dense: an output that was said to be only aggregated has been read otherwise");
        return (sparse ? sparse_input_gradient : dense_gradient)(*this, op, gradient,
                                                                 std::exchange(*deferred, {}));
      });
  std::erase_if(deferred_, [](const auto& entry) { return entry.second.expired(); });
  if (output.requires_grad()) deferred_[output.grad_fn().get()] = deferred;
  return output;
}

std::shared_ptr<GradientRows> CpuContext::deferred_gradient_of(const Source& source) const {
  const auto found = deferred_.find(source.hidden.grad_fn().get());
  return source.only_aggregated && found != deferred_.end() ? found->second.lock() : nullptr;
}

}  // namespace millrace
