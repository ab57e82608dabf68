#include "services/node/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/staged_folder.h"
#include "services/common/job_json.h"

namespace millrace {
namespace {

UniqueFd lock_folder(const Path& folder, bool overwrite) {
  create_folder(folder);
  UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.get() < 0) fail_errno(Kind::kInvalid, "open", folder.native());
  // Other errors come from file systems that have no locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(Kind::kInvalid, "another job is writing to {}. Choose another --out.", folder.native());
  }
  RunFolder::check(folder, overwrite);
  return lock;
}

}  // namespace

void RunFolder::check(const Path& folder, bool overwrite) {
  Path existing = folder;
  while (!entry_exists(existing)) existing = existing.parent_path();
  if (access((existing / ".").c_str(), W_OK | X_OK) != 0) {
    fail_errno(Kind::kInvalid, "use --out, since nothing can be written in", existing.native());
  }
  if (!overwrite && entry_exists(folder / "model.safetensors")) {
    fail(Kind::kInvalid, "{} already holds a model. Choose another --out, or add --overwrite.",
         folder.native());
  }
}

RunFolder::RunFolder(const Path& folder, bool overwrite)
    : folder_(folder), lock_(lock_folder(folder, overwrite)) {
  if (!entry_exists(folder / "model.safetensors")) replace_earlier_run();
}

void RunFolder::replace_earlier_run() {
  if (history_) return;
  for (const char* const name : {"result.json", "history.jsonl"}) {
    if (unlinkat(lock_.get(), name, 0) != 0 && errno != ENOENT) {
      fail_errno(Kind::kFailed, "replace", (folder_ / name).native());
    }
  }
  history_.emplace(folder_ / "history.jsonl");
  write_history();
}

void RunFolder::add_epoch(const v1::Epoch& epoch) {
  unwritten_history_ += epoch_json(epoch);
  write_history();
}

void RunFolder::write_history() {
  if (!history_) return;
  history_->write(history_bytes_, std::span(unwritten_history_));
  history_bytes_ += std::exchange(unwritten_history_, {}).size();
}

void RunFolder::write_result(const v1::Job& job) const {
  if (!history_) return;
  history_->sync();
  write_atomically(folder_ / "result.json", result_json(job));
}

}  // namespace millrace
