#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "engine/features/row_table.h"
#include "engine/nn/dropout.h"
#include "engine/sampling/batch.h"

/// Each of these queues its work on the compute stream. All addresses are the GPU's. Sums are f32
/// and run in a fixed order, with no atomic addition, so a GPU gives the same bits on every run.
namespace millrace::gpu {

/// A contiguous matrix of activations or gradients, aligned to 16 bytes. Those of one call have one
/// type.
struct Matrix {
  void* data = nullptr;
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
  bool bf16 = false;
};

/// As Context::gather. The table's tiers have one type.
void gather(const RowTable& features, const Block& block, const NodeId* nodes, Matrix out);

/// As Context::mean_and_self.
void mean_and_self(Matrix input, const Block& block, Matrix out);

/// Room to list a block's edges by their sources.
struct ReversedBlock {
  std::uint32_t* sources;       ///< One for each edge,
  std::uint32_t* destinations;  ///< as is this.
  std::uint32_t* offsets;       ///< One for each source, and one more.
  std::span<std::byte> scratch;
};

/// The gradient of `mean_and_self`'s input, from that of its output.
void mean_and_self_gradient(Matrix gradient, const Block& block, ReversedBlock room, Matrix out);

/// Adds `bias` to each row in place and then, with `activation`, applies ReLU and that dropout.
/// NaN passes through both.
void activate(Matrix values, const float* bias, const std::optional<Dropout>& activation);

/// The gradient from before ReLU and dropout, given their `output` and the `gradient` of that.
void activation_gradient(Matrix output, Matrix gradient, const Dropout& dropout, Matrix out);

}  // namespace millrace::gpu
