#pragma once

#include <vector>

#include "engine/nn/context.h"
#include "engine/nn/learner_config.h"

namespace millrace {

/// Replaces the `sources` of each table that has embeddings by a matrix of the batch's lookups:
/// their features, and then their embeddings. If gradients are being recorded, the backward pass
/// adds the embeddings' to the data's. `batch` is in the host's memory, and must last until then.
void look_up(Context& context, const ModelShape& shape, const LearnerData& data, const Batch& batch,
             const Batch& there, std::vector<Source>& sources);

}  // namespace millrace
