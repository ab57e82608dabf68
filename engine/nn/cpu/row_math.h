#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/nn/dropout.h"

// Vector arithmetic on a few rows of `width` values that are in the cache, or on their way there.
namespace millrace {

using RowPointers = std::span<const float* const>;

/// Sets `out`, or with `adds` adds to it: the sum of each row i times `weights[i * stride]`.
void sum_rows(RowPointers rows, const float* weights, std::size_t stride, std::size_t width,
              bool adds, float* out);

/// Adds `row` times `weights[i]` to row i of `out`, for each i of `which`.
void add_to_rows(std::span<const std::uint32_t> which, const float* weights, const float* row,
                 std::size_t width, float* out);

/// The columns whose values are not zero, in order, at the start of `room`, which is as long as the
/// row.
std::span<const std::uint32_t> list_nonzeros(const float* values, std::span<std::uint32_t> room);

/// `out[i * count + k]` is row i times the kth of the `count` rows at `vectors`.
void dot_rows(RowPointers rows, const float* vectors, std::size_t count, std::size_t width,
              float* out);

/// Raises each value of `out` to the largest in its column, and where it does and `which` is not
/// null, sets that to the row's number, counted from `first`. NaN is the largest.
void max_rows(RowPointers rows, std::uint32_t first, std::size_t width, float* out,
              std::uint32_t* which);

/// Turns the values into their exponentials less `shift`, over the sum of those and `rest`, and
/// returns that sum.
float softmax_row(float* values, std::size_t width, float shift, float rest);

/// Lists the places of the values that are above their column's threshold, in `room`, which has one
/// for each. The rows are `width` long, which is a multiple of 16.
std::span<const std::uint32_t> list_above(std::span<const float> values, const float* thresholds,
                                          std::size_t width, std::uint32_t* room);

/// `out` is `values` with the dropout of row `row`. They may be the same.
void drop_values(const float* values, const Dropout& dropout, std::uint64_t row, std::size_t width,
                 float* out);

}  // namespace millrace
