#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "engine/nn/learner_config.h"

namespace at {
class Tensor;
}

namespace millrace {

class Context;

/// A learner's device: it takes batches there, and brings their scores back. For each batch come
/// `begin`, the forward pass, `end_forward`, the backward pass if any, and `end`.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Context& context() = 0;

  /// Returns the batch as it lies on the device, and sets three tensors there: `gathered`, its
  /// features' `Context::gather`; `targets`, a column of its seeds' labels; and `sums`, two doubles
  /// for the forward pass to fill with the labels' log-probability and the number got right.
  virtual Batch begin(const Batch& batch, at::Tensor& gathered, at::Tensor& targets,
                      at::Tensor& sums) = 0;
  virtual void end_forward() = 0;

  /// Once this returns, the batch that `begin` was given is no longer read.
  virtual void end() = 0;

  /// As Learner::take_scores.
  virtual std::vector<BatchScore> take_scores(std::size_t running) = 0;
};

std::unique_ptr<Backend> make_cpu_backend(const LearnerConfig& config, const LearnerData& data);
std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& config, const LearnerData& data);

}  // namespace millrace
