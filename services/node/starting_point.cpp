#include "services/node/starting_point.h"

#include "artifacts/checkpoint_folder.h"
#include "artifacts/resume.h"
#include "services/api/messages.h"

namespace millrace {

StartingPoint choose_starting_point(const v1::Order& order, const JobConfig& config,
                                    const SharedJob& job, const FileStore& store,
                                    const std::stop_token& stop) {
  StartingPoint start;
  const Warn warn = [&](const std::string& warning) { start.warnings.push_back(warning); };
  std::optional<CheckpointFile> file = newest_checkpoint(config.out_dir, warn);
  for (const std::uint64_t steps : order.checkpoints()) {
    if (file) break;
    try {
      store.fetch(order.job_id(), checkpoint_name(steps), config.out_dir, stop);
    } catch (const Error& error) {
      if (error.kind() != Kind::kNotFound && error.kind() != Kind::kInvalid) throw;
      warn(error.what());
    }
    file = newest_checkpoint(config.out_dir, warn);
  }
  if (!file) {
    if (order.spec().resume() || !start.warnings.empty())
      warn("there is no checkpoint to resume from, so the job starts from its first step.");
    return start;
  }

  if (const std::optional<std::string> warning =
          check_resumable(*file, config, job.shape, job.fingerprint))
    warn(*warning);
  start.steps = file->state().steps;
  for (const EpochReport& epoch : file->state().history) start.history.push_back(to_message(epoch));
  if (config.hosts > 1)
    store.upload(order.job_id(), order.attempt(), InputFile(file->path()), stop);
  return start;
}

}  // namespace millrace
