#pragma once

#include "engine/nn/loss.h"

namespace millrace {

// The losses that train a model of links to rank. Each fills the batch's sums.

/// Scales each row along the last dimension to length 1, in place, and returns the lengths.
at::Tensor normalize_rows(const at::Tensor& rows);

/// Bayesian personalised ranking (Rendle et al. 2009). Returns the gradient by the pairs' `logits`.
at::Tensor bpr_loss(const Objective& objective, const at::Tensor& logits, const DeviceBatch& there);

/// For each true pair, the softmax of its cosine among those of its false pairs and of its source
/// with the shared negatives. Any scorer learns from the batch's `pair_offsets`, and adds nothing
/// to the loss.
Loss::Scored softmax_loss(Context& context, const Objective& objective, const at::Tensor& outputs,
                          const DeviceBatch& there, const at::Tensor& pair_scores);

}  // namespace millrace
