#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <span>

#include "engine/features/row_table.h"
#include "engine/nn/dropout.h"
#include "engine/sampling/batch.h"

namespace millrace {

class Context;

// The fused operations that models are composed from. They take contiguous f32 tensors, take part
// in autograd, and return tensors in the context's workspace. A block must outlive the backward
// pass.

/// For each destination, the mean of its neighbours' features and then its own features, read
/// straight from the store. `block` holds the graph's ids, and `nodes` those of its destinations.
at::Tensor mean_and_self(Context& context, const RowTable& features, const Block& block,
                         std::span<const NodeId> nodes);

/// The same from the rows of a hidden layer, for a block of local ids.
at::Tensor mean_and_self(Context& context, const at::Tensor& input, const Block& block);

/// `input` times `weight`, which has a row for each of the input's columns, plus `bias`.
/// With `activation`, ReLU and then that dropout follow, in the same pass.
at::Tensor dense(Context& context, const at::Tensor& input, const at::Tensor& weight,
                 const at::Tensor& bias, const std::optional<Dropout>& activation);

}  // namespace millrace
