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

UniqueFd take_over(const Path& folder, bool overwrite) {
  create_folder(folder);
  UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.get() < 0) fail_errno(Kind::kInvalid, "open", folder.native());
  // Other errors come from file systems that have no locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail(Kind::kInvalid, "another job is writing to {}. Choose another --out.", folder.native());
  }
  RunFolder::check(folder, overwrite);
  for (const char* const name : {"result.json", "history.jsonl", "model.safetensors"}) {
    if (unlinkat(lock.get(), name, 0) != 0 && errno != ENOENT) {
      fail_errno(Kind::kInvalid, "replace", (folder / name).native());
    }
  }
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
    : folder_(folder), lock_(take_over(folder, overwrite)), history_(folder / "history.jsonl") {}

void RunFolder::add_epoch(const v1::Epoch& epoch) {
  const std::string line = epoch_json(epoch);
  history_.write(history_bytes_, std::span(line));
  history_bytes_ += line.size();
}

void RunFolder::write_result(const v1::Job& job) const {
  history_.sync();
  write_atomically(folder_ / "result.json", result_json(job));
}

}  // namespace millrace
