#pragma once

#include <span>

#include <ATen/ops/empty.h>
#include "engine/nn/backend.h"
#include "engine/nn/model.h"
#include "engine/nn/torch_errors.h"

namespace millrace {

/// Runs a batch without gradients, and waits for its rows. They are in the host's memory, until the
/// next use of `keeper`. `compute` takes the context, the batch on its
/// device, and a function to call once it has gathered its rows.
std::span<const float> infer(Backend& backend, const Batch& batch, at::Tensor& keeper,
                             const auto& compute) {
  return with_torch_errors([&] {
    const at::NoGradGuard no_gradients;
    backend.context().reset();
    DeviceBatch there;
    backend.begin(batch, {}, {.seeds = batch.seeds().size()}, there);
    const at::Tensor rows = compute(backend.context(), there, [&] { backend.end_gather(); });
    there.sums.zero_();
    backend.end_forward();
    backend.end();
    backend.take_scores(0);
    // A copy, since no tensor of the workspace may outlive its batch.
    if (!keeper.defined()) keeper = at::empty({0}, at::kFloat);
    keeper.resize_(rows.sizes()).copy_(rows);
    return std::span(keeper.const_data_ptr<float>(), keeper.numel());
  });
}

/// What the model's scorer gives for each row of the batch's features of pairs.
inline std::span<const float> infer_scores(Backend& backend, const Model& model, const Batch& batch,
                                           at::Tensor& keeper) {
  return infer(backend, batch, keeper,
               [&](Context& context, const DeviceBatch& there, const auto& gathered) {
                 gathered();
                 return model.score_pairs(context, there.batch);
               });
}

}  // namespace millrace
