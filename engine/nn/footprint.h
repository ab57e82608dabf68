#pragma once

#include "engine/nn/model_shape.h"

namespace millrace {

// What a model needs of memory, known without libtorch so that a plan can be made before any
// trainer starts.

std::uint64_t parameter_count(const ModelShape& shape);

/// The workspace that the largest batch takes, forward and backward.
std::uint64_t workspace_bytes(const ModelShape& shape, const BatchBounds& bounds,
                              std::uint64_t threads);

/// All that a Learner takes: the workspace, and the weights with their companions.
std::uint64_t learner_bytes(const ModelShape& shape, const BatchBounds& bounds,
                            std::uint64_t threads);

// The same two on a GPU, in any precision, without the feature cache.
std::uint64_t gpu_workspace_bytes(const ModelShape& shape, const BatchBounds& bounds);
std::uint64_t gpu_learner_bytes(const ModelShape& shape, const BatchBounds& bounds);

/// The weights with their companions.
std::uint64_t weight_bytes(const ModelShape& shape);

}  // namespace millrace
