#pragma once

#include <cstddef>

#include "engine/nn/dropout.h"

namespace millrace {

/// A run of a matrix's rows.
struct RowRange {
  std::size_t first = 0;
  std::size_t count = 0;
  std::size_t width = 0;
};

/// A layer's outputs, in f32 or in bf16.
struct Outputs {
  Outputs(const void* its_data, bool is_bf16 = false)  // NOLINT(*-explicit-*)
      : data(its_data), bf16(is_bf16) {}

  const void* data;
  bool bf16;
};

// Pointers below are to the first row of the range.

/// Adds `bias` to each row in place and then, unless `dropout` is null, applies ReLU and dropout.
/// NaN passes through both, so that a bad input shows in the loss.
void activate(RowRange rows, const float* bias, const Dropout* dropout, float* values);

/// Sets a bit for each value that `activate` will keep, in `ceil_div(width, 64)` words for each
/// row.
void mark_kept(RowRange rows, const Dropout& dropout, std::uint64_t* kept);

/// Writes to `out`, in rows of `out_row`, the gradient from before `activate`, given its `output`
/// and the `gradient` of that, and adds each row of it to `bias_gradient`. An output is positive
/// just where the ReLU was active and dropout kept it, so no mask is needed.
void activation_gradient(RowRange rows, const Dropout* dropout, Outputs output,
                         const float* gradient, float* out, std::size_t out_row,
                         float* bias_gradient);

}  // namespace millrace
