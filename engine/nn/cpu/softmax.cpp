#include <algorithm>

#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/cpu/row_math.h"

namespace millrace {
namespace {

/// A copy of a matrix, with the room that a right factor needs.
float* with_room(Context& context, const at::Tensor& matrix) {
  const auto stride = static_cast<std::int64_t>(padded(matrix.size(1)));
  const at::Tensor wide = context.tensor({matrix.size(0), stride}).zero_();
  wide.narrow(1, 0, matrix.size(1)).copy_(matrix);
  return wide.data_ptr<float>();
}

}  // namespace

/// A tile of queries keeps its products in a core's cache for all three multiplications.
void CpuContext::softmax_over_keys(const SharedKeys& op) {
  const auto keys = static_cast<std::size_t>(op.keys.size(0));
  const auto width = static_cast<std::size_t>(op.keys.size(1));
  const float* const queries = with_room(*this, op.queries);
  const float* const by_key = with_room(*this, op.keys);
  const float* const by_column = with_room(*this, op.keys.t());
  auto* const totals = op.totals.data_ptr<float>();

  const auto run_tile = [&](std::size_t first, std::size_t rows, float* shares,
                            float* key_gradient) {
    const float* const tile = queries + first * padded(width);
    multiply({.rows = rows,
              .depth = width,
              .width = keys,
              .a = tile,
              .a_row = padded(width),
              .b = by_column,
              .b_step = padded(keys),
              .out = shares,
              .out_row = padded(keys)});
    for (std::size_t i = 0; i < rows; ++i) {
      float* const row = shares + i * padded(keys);
      for (const std::uint32_t name : op.query_names.subspan(2 * (first + i), 2)) {
        const auto found = std::ranges::lower_bound(op.key_names, name);
        if (found != op.key_names.end() && *found == name)
          row[found - op.key_names.begin()] = -1e4F;
      }
      totals[first + i] = softmax_row(row, keys, op.shift, totals[first + i]);
    }
    multiply({.rows = rows,
              .depth = keys,
              .width = width,
              .a = shares,
              .a_row = padded(keys),
              .b = by_key,
              .b_step = padded(width),
              .out = op.query_gradient.data_ptr<float>() + first * width,
              .out_row = width});
    multiply({.rows = keys,
              .depth = rows,
              .width = width,
              .a = shares,
              .a_row = 1,
              .a_step = padded(keys),
              .b = tile,
              .b_step = padded(width),
              .out = key_gradient,
              .out_row = width,
              .adds = true});
  };
  const auto run = [&](std::uint64_t first, std::uint64_t count, float* key_gradient) {
    thread_local std::vector<float> shares;
    shares.resize(kSoftmaxTile * padded(keys));
    for (std::uint64_t done = 0; done < count; done += kSoftmaxTile)
      run_tile(first + done, std::min(kSoftmaxTile, count - done), shares.data(), key_gradient);
  };
  op.key_gradient.view(-1).copy_(sum_over_rows(op.queries.size(0), op.keys.numel(), run));
}

}  // namespace millrace
