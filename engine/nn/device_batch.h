#pragma once

#include <ATen/core/Tensor.h>

#include "engine/features/row_table.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// A batch as it lies on a learner's device.
struct DeviceBatch {
  Batch batch;
  RowTable features;
  at::Tensor targets;
  // For the forward pass to fill:
  at::Tensor sums;        ///< Two doubles: the loss, and the classes got right.
  at::Tensor prediction;  ///< As in Outcome, for each target.
};

}  // namespace millrace
