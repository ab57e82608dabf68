#pragma once

#include <ATen/core/Tensor.h>

#include "engine/nn/context.h"
#include "engine/tasks/link_score.h"
#include "engine/tasks/task.h"

namespace millrace {

/// A task's loss. It reads no tensor's value, which would make the host wait for a GPU.
class Loss {
 public:
  Loss(Objective objective, const Context& context);

  const Objective& objective() const { return objective_; }
  /// For batches that it does not learn from.
  void set_link_score(const LinkScore& score) { link_score_ = score; }

  /// A tensor in the autograd graph, and the gradient of the summed loss by it, if one was wanted.
  struct Scored {
    at::Tensor outputs;
    at::Tensor gradient;
    at::Tensor slopes = {};  ///< For links, the gradient by each of the scorer's outputs.
  };

  /// Fills the batch's sums, and unless it `learns`, its predictions. `pair_scores` is as from
  /// Model::score_pairs.
  Scored score(Context& context, const at::Tensor& outputs, const DeviceBatch& there, bool learns,
               const at::Tensor& pair_scores = {}) const;

 private:
  Objective objective_;
  LinkScore link_score_;
  at::Tensor class_weights_;  ///< Undefined for ones.
};

}  // namespace millrace
