#pragma once

#include <ATen/core/Tensor.h>

#include "engine/nn/context.h"
#include "engine/tasks/task.h"

namespace millrace {

/// A task's loss. It reads no tensor's value, which would make the host wait for a GPU.
class Loss {
 public:
  Loss(Objective objective, const Context& context);

  /// A tensor in the autograd graph, and the gradient of the summed loss by it, if one was wanted.
  struct Scored {
    at::Tensor outputs;
    at::Tensor gradient;
  };

  /// Fills the batch's sums, and unless it `learns`, its predictions.
  Scored score(Context& context, const at::Tensor& outputs, const DeviceBatch& there,
               bool learns) const;

 private:
  Objective objective_;
  at::Tensor class_weights_;  ///< Undefined for ones.
};

}  // namespace millrace
