#pragma once

#include <cstdint>

#include "engine/nn/matrix_library.h"

namespace millrace {

// Products of one tile: row-major matrices with `rows` rows, on the calling thread.
// Tiles of kTileRows rows are the fastest.

struct TileShape {
  std::int64_t rows = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  /// The rows of x, and of out or y, are this many times as long as the part of them that is used.
  std::int64_t groups = 1;
};

/// out[rows, outputs] = x[rows, inputs] · weight[inputs, outputs]
void multiply_tile(MatrixLibrary library, TileShape shape, const float* x, const float* weight,
                   float* out);

/// sum[inputs, outputs] += x[rows, inputs]ᵀ · y[rows, outputs]
void add_outer_products(MatrixLibrary library, TileShape shape, const float* x, const float* y,
                        float* sum);

}  // namespace millrace
