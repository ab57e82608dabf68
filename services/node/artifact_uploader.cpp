#include "services/node/artifact_uploader.h"

#include "artifacts/checkpoint_folder.h"
#include "services/node/working_folder.h"

namespace millrace {

void ArtifactUploader::abandon() {
  abandoned_ = true;
  copying_.request_stop();
}

void ArtifactUploader::on_failure(const Error& error) {
  constexpr int kMostTries = 6;
  failure_ = error;
  const bool lacks_room = error.kind() == Kind::kNoRoom;
  ++failures_;
  if (!retries_ || supersedes(error) || (!lacks_room && failures_ >= kMostTries)) return;
  wanted_ = true;
  next_try_ = Clock::now() + std::chrono::milliseconds(100 << std::min(failures_, kMostTries - 1));
  if (lacks_room && failures_ == 1)
    warn_("the job's files wait on its node until the coordinator has room for them.");
}

bool ArtifactUploader::poll() {
  if (copying_.ready()) {
    failure_.reset();
    try {
      const std::optional<Error> refusal = copying_.take();
      failures_ = 0;
      refused_ = refusal.has_value();
      if (refusal && !std::exchange(warned_, true))
        warn_(
            fmt::format("a checkpoint is only on its node, since the coordinator could not store "
                        "it: {}",
                        refusal->what()));
    } catch (...) {
      on_failure(current_error());
    }
  }
  if (copying_.pending() || (wanted_ && retries_ && !abandoned_ && Clock::now() < next_try_))
    return false;
  if (abandoned_ || !std::exchange(wanted_, false)) return true;
  copying_.start(
      [this, all = with_results_](const std::stop_token& stop) { return copy(all, stop); }, wake_);
  return false;
}

std::optional<Error> ArtifactUploader::copy(bool with_results, const std::stop_token& stop) {
  std::optional<Error> refusal;
  if (const std::vector<std::uint64_t> steps = list_checkpoints(folder_); !steps.empty()) {
    const Path newest = folder_ / checkpoint_name(steps.front());
    try {
      send_if_new(newest, stop);
    } catch (const Error& error) {
      if (supersedes(error)) throw;
      if (entry_exists(newest)) refusal = error;  // Else a newer one has taken its place.
    }
  }
  for (const Path& name : results_) {
    if (with_results && entry_exists(folder_ / name)) send_if_new(folder_ / name, stop);
  }
  return refusal;
}

void ArtifactUploader::send_if_new(const Path& path, const std::stop_token& stop) {
  const InputFile file(path);
  const std::string stamp = path.filename().native() + file.stamp();
  if (sent_[path.extension()] == stamp) return;
  send_(file, stop);
  sent_[path.extension()] = stamp;
}

void ArtifactUploader::finish(bool may_go_on) const {
  if (abandoned_ || (failure_ && supersedes(*failure_)))
    fail(Kind::kCancelled, "the coordinator did not take the job's files.");
  if (!failure_ && refused_ && may_go_on) {
    warn_(
        fmt::format("the job's newest checkpoints stay on its node, in {}. `millrace train "
                    "--resume --out` that folder goes on with them.",
                    set_aside(folder_).native()));
    return;
  }
  if (!failure_) {
    std::error_code left;  // To be uploaded later.
    std::filesystem::remove_all(folder_, left);
    return;
  }
  const std::string where = fmt::format("on its node, in {}.", set_aside(folder_).native());
  // A job that is cancelled or queued again keeps no error.
  if (!retries_) warn_("the job's files never reached the coordinator. They are " + where);
  fail(failure_->kind() == Kind::kNoRoom ? Kind::kDiskFull : Kind::kFailed,
       "the coordinator could not store the job's files: {}\nThey are {}", failure_->what(), where);
}

}  // namespace millrace
