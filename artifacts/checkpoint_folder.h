#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "artifacts/checkpoint.h"
#include "base/clock.h"
#include "base/error.h"
#include "job/config.h"

namespace millrace {

// A folder's checkpoints, which are known by their names.

/// "checkpoint-000000120.ckpt".
std::string checkpoint_name(std::uint64_t steps);

/// The inverse. Nothing for any other name.
std::optional<std::uint64_t> checkpoint_steps(std::string_view name);

/// The steps of each, the newest first. A folder that does not exist has none.
std::vector<std::uint64_t> list_checkpoints(const Path& folder);

/// The newest that is sound, with a warning for each newer one. Refuses to pass over a later
/// release's.
std::optional<CheckpointFile> newest_checkpoint(const Path& folder, const Warn& warn);

/// Of those up to `newest`, removes all but `keep`; and any that a kill left half written.
void prune_checkpoints(const Path& folder, std::uint64_t newest, std::uint64_t keep);

inline void remove_checkpoints(const Path& folder) {
  prune_checkpoints(folder, UINT64_MAX, 0);
}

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
