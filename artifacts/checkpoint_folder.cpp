#include "artifacts/checkpoint_folder.h"

#include <algorithm>
#include <charconv>

namespace millrace {

std::string checkpoint_name(std::uint64_t steps) {
  return fmt::format("checkpoint-{:09}.ckpt", steps);
}

std::optional<std::uint64_t> checkpoint_steps(std::string_view name) {
  const std::string_view number = name.substr(name.find('-') + 1);
  std::uint64_t steps = 0;
  std::from_chars(number.data(), number.data() + number.size(), steps);
  return name == checkpoint_name(steps) ? std::optional(steps) : std::nullopt;
}

std::vector<std::uint64_t> list_checkpoints(const Path& folder) {
  std::vector<std::uint64_t> found;
  if (!entry_exists(folder)) return found;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (const auto steps = checkpoint_steps(entry.path().filename().native()))
      found.push_back(*steps);
  }
  std::ranges::sort(found, std::greater());
  return found;
}

std::optional<CheckpointFile> newest_checkpoint(const Path& folder, const Warn& warn) {
  for (const std::uint64_t steps : list_checkpoints(folder)) {
    try {
      CheckpointFile file(folder / checkpoint_name(steps));
      if (file.state().steps == steps) return file;
      warn(fmt::format("{} was renamed: it holds step {}. It is passed over.", file.path().native(),
                       file.state().steps));
    } catch (const Error& error) {
      if (error.kind() == Kind::kNotNow) throw Error(Kind::kInvalid, error.what());
      warn(fmt::format("{} It is passed over.", error.what()));
    }
  }
  return std::nullopt;
}

void prune_checkpoints(const Path& folder, std::uint64_t newest, std::uint64_t keep) {
  std::uint64_t kept = 0;
  for (const std::uint64_t steps : list_checkpoints(folder)) {
    if (steps <= newest && ++kept > keep) std::filesystem::remove(folder / checkpoint_name(steps));
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(".partial") && checkpoint_steps(name.substr(0, name.find('.')) + ".ckpt"))
      std::filesystem::remove(entry);
  }
}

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
