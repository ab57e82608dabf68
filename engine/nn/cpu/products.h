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
  /// Lines to fetch meanwhile.
  std::span<const std::byte* const> fetch = {};
};

void multiply(const Product& product);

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

/// What multiplies bf16 faster than f32. Intel's vector instruction for it does not.
enum class Bf16Unit : std::uint8_t { kNone, kVectors, kAmx };
/// This CPU's.
Bf16Unit bf16_unit();

/// These two work on any CPU.
void multiply_bf16(const Product& product);
void multiply_sparse_bf16(const Product& product, const std::uint64_t* nonzero);

/// Rounds rows, and makes a row of words of each two. The rows of `out` need room as a right
/// factor's do.
void pair_rows(const float* values, std::size_t rows, std::size_t width, std::size_t stride,
               float* out, std::size_t out_row);
/// The same for rows from `pack_bf16_row`, which are `stride` words apart.
void pair_packed_rows(const float* words, std::size_t rows, std::size_t width, std::size_t stride,
                      float* out, std::size_t out_row);
/// Rounds a row, into `ceil_div(width, 2)` words.
void pack_bf16_row(const float* values, std::size_t width, float* out);
/// As `pack_panel`, with `ceil_div(depth, 2)` words of depth.
void pack_bf16_panel(const float* values, std::size_t depth, std::size_t width, std::size_t stride,
                     float* out);

/// Rounds values to bf16 and leaves them f32, for `multiply` to give the same products.
void round_to_bf16(const float* values, std::size_t count, float* out);

/// Copies past the caches, which spares reading the lines that it writes. Other threads see them
/// after `end_streaming`.
void stream_to_memory(std::span<const std::byte> from, void* out);
void end_streaming();

/// Names these kernels by the instruction set that they use here: "millrace-avx2".
std::string cpu_products_name(Bf16Unit unit);

}  // namespace millrace
