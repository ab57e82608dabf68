#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "engine/nn/learner_config.h"

namespace millrace {

class Context;

struct DeviceBatch;

/// A learner's device: it takes batches there, and brings their scores back. For each batch come
/// `begin`, the forward pass with `end_gather` in it, `end_forward`, the backward pass if any, and
/// `end`.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Context& context() = 0;

  /// Fills `there`. `score` comes back completed, with the model's predictions if it has outcomes.
  virtual void begin(const Batch& batch, std::span<const float> targets, BatchScore score,
                     DeviceBatch& there) = 0;
  virtual void end_gather() = 0;
  virtual void end_forward() = 0;

  /// Once this returns, the batch that `begin` was given is no longer read.
  virtual void end() = 0;

  /// Makes the device's next work follow the all-reduces that are queued.
  virtual void follow_sums() {}

  /// As Learner::take_scores.
  virtual std::vector<BatchScore> take_scores(std::size_t running) = 0;
};

std::unique_ptr<Backend> make_cpu_backend(const LearnerConfig& config, const LearnerData& data);
std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& config, const LearnerData& data);

inline std::unique_ptr<Backend> make_backend(const LearnerConfig& config, const LearnerData& data) {
  return (config.on_gpu ? make_gpu_backend : make_cpu_backend)(config, data);
}

}  // namespace millrace
