#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "base/arithmetic.h"

// Matrix products of one tile, on the calling thread. Each value is a chain of fused multiply-adds
// in the order of the depth, so no result depends on how a matrix is cut into tiles, or, for finite
// values, on whether its zeros are skipped.
namespace millrace {

/// A right factor is read in runs of this many columns, and must have room to the end of its last.
constexpr std::size_t kPanel = 32;

/// The most depth of a sparse product: a word has a bit for each step.
constexpr std::size_t kSparseDepth = 64;

/// A length for rows of `width` values that has that room, and spreads a column over a cache's
/// sets.
constexpr std::size_t padded(std::size_t width) {
  return round_up(width, kPanel) + kCacheLine / sizeof(float);
}

/// out[rows, width] = a[rows, depth] · b[depth, width], or with `adds` that much more.
struct Product {
  std::size_t rows = 0;
  std::size_t depth = 0;
  std::size_t width = 0;
  const float* a = nullptr;
  std::size_t a_row = 0;  ///< The distance between its rows.
  std::size_t a_step = 1;
  const float* b = nullptr;
  std::size_t b_step = 0;
  std::size_t b_panel = kPanel;  ///< The distance between its runs of columns.
  float* out = nullptr;
  std::size_t out_row = 0;
  bool adds = false;
  /// Lines to fetch meanwhile. Those that the product is too short for are left out.
  std::span<const std::byte* const> fetch = {};
};

void multiply(const Product& product);

/// The lines that any such product is long enough to fetch.
constexpr std::size_t most_fetches(std::size_t rows, std::size_t depth, std::size_t width) {
  return ceil_div(rows, 12) * ceil_div(width, kPanel) * depth;
}

/// The same, where bit k of `nonzero[i]` is set for each value of row i of `a` that is not zero.
/// `b` is not in panels.
void multiply_sparse(const Product& product, const std::uint64_t* nonzero);

/// Marks the values of up to 64 rows that are not zero, and returns their number. `by_column` gets
/// a word for each column, with room as for a right factor. Unless it is null, `by_row` gets 64
/// words for each 64 columns.
std::size_t mark_nonzeros(const float* values, std::size_t rows, std::size_t width,
                          std::size_t stride, std::uint64_t* by_column, std::uint64_t* by_row);

/// Out's rows are `out_row` apart, and the others `stride`.
void transpose(const float* values, std::size_t rows, std::size_t width, std::size_t stride,
               float* out, std::size_t out_row);

/// Copies up to kPanel columns of a row-major matrix into a panel of `depth * kPanel` words.
void pack_panel(const float* values, std::size_t depth, std::size_t width, std::size_t stride,
                float* out);

// In bf16, each word of both factors holds the values of two steps, and `depth` counts words.

/// Whether `multiply_bf16` is the faster way on this CPU. It works on any, but Intel's instruction
/// for it has half the rate of f32's.
bool bf16_is_faster();
void multiply_bf16(const Product& product);
/// Rounds a row, into `ceil_div(width, 2)` words.
void pack_bf16_row(const float* values, std::size_t width, float* out);
/// As `pack_panel`, with `ceil_div(depth, 2)` words of depth.
void pack_bf16_panel(const float* values, std::size_t depth, std::size_t width, std::size_t stride,
                     float* out);

/// Rounds values to bf16 and leaves them f32, for `multiply` to give the same products.
void round_to_bf16(const float* values, std::size_t count, float* out);

/// Names these kernels by the instruction set that they use here: "millrace-avx2".
std::string cpu_products_name();

}  // namespace millrace
