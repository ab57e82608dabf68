#include "artifacts/checkpointer.h"

#include <algorithm>

#include "artifacts/checkpoint_folder.h"

namespace millrace {

bool Checkpointer::due(std::uint64_t steps) const {
  const std::optional<std::uint64_t>& period = config_->checkpoint_steps;
  if (period && steps % *period == 0) return true;
  if (config_->checkpoint_seconds) return since_last_.seconds() >= *config_->checkpoint_seconds;
  return !period && since_last_.seconds() >= std::max(kDefaultSeconds, 100 * last_cost_);
}

bool Checkpointer::write(const Checkpoint& checkpoint, const LearnerArrays& arrays,
                         const Warn& warn) {
  const Stopwatch watch;
  try {
    write_checkpoint(config_->out_dir / checkpoint_name(checkpoint.steps), checkpoint, arrays);
    prune_checkpoints(config_->out_dir, checkpoint.steps, config_->keep_checkpoints);
    failing_ = false;
  } catch (...) {
    if (!std::exchange(failing_, true))
      warn(fmt::format("no checkpoint was made, and the earlier ones stay: {}",
                       current_error().what()));
  }
  last_cost_ = watch.seconds();
  since_last_.lap();
  return !failing_;
}

}  // namespace millrace
