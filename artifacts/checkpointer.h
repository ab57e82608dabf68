#pragma once

#include <cstdint>

#include "artifacts/checkpoint.h"
#include "base/clock.h"
#include "base/error.h"
#include "job/config.h"

namespace millrace {

/// Says when a job's checkpoints are due, and writes them to its output folder.
class Checkpointer {
 public:
  /// Unless the job says otherwise, they are at least this far apart, and at least a hundred times
  /// as far as the last one took.
  static constexpr double kDefaultSeconds = 10;

  explicit Checkpointer(const JobConfig& config) : config_(&config) {}

  bool due(std::uint64_t steps) const;

  /// Returns whether it was written. If not, the earlier ones stay as they are, and the first of a
  /// series of failures gives a warning: a full disk should not cost the job.
  bool write(const Checkpoint& checkpoint, const LearnerArrays& arrays, const Warn& warn);

 private:
  const JobConfig* config_;
  Stopwatch since_last_;
  double last_cost_ = 0;
  bool failing_ = false;
};

}  // namespace millrace
