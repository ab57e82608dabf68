#include "services/node/delivery.h"

#include <spdlog/spdlog.h>

#include <set>

#include "base/staged_folder.h"
#include "services/common/file_chunks.h"

namespace millrace {
namespace {

constexpr const char* kWorkingSuffix = ".running";

}  // namespace

Path working_folder(const Path& state, const std::string& job_id, std::uint64_t restarts) {
  const std::string name = fmt::format("{}-{}{}", job_id, restarts, kWorkingSuffix);
  check_file_name(name);
  return state / "node" / name;
}

void sweep_working_folders(const Path& state) {
  create_folder(state / "node");
  for (const auto& entry : std::filesystem::directory_iterator(state / "node")) {
    // Another node may share the state folder, and be removing the same one.
    try {
      if (entry.path().extension() == kWorkingSuffix && try_lock_folder(entry))
        std::filesystem::remove_all(entry);
    } catch (const std::exception& error) {
      spdlog::warn("{} stays: {}", entry.path().native(), error.what());
    }
  }
}

bool Delivery::poll() {
  if (copying_.ready()) {
    failure_.reset();
    try {
      copying_.take();
    } catch (...) {
      failure_ = current_error();
    }
  }
  if (copying_.pending()) return false;
  if (!std::exchange(wanted_, false)) return true;
  const auto copy = [this](const std::stop_token& stop) {
    // By name, which puts result.json last.
    const std::set<Path> files(std::filesystem::directory_iterator(folder_), {});
    for (const Path& file : files) {
      if (is_file_name(file.filename())) send_(file, stop);
    }
  };
  copying_.start(copy, wake_);
  return false;
}

void Delivery::finish() const {
  // These say that the coordinator has gone or has taken the job back, and so will run it again.
  const bool superseded =
      failure_ && (failure_->kind() == Kind::kTimeout || failure_->kind() == Kind::kNotNow ||
                   failure_->kind() == Kind::kCancelled);
  if (!failure_ || superseded) {
    std::error_code left;  // For the next sweep.
    std::filesystem::remove_all(folder_, left);
    if (superseded) fail(Kind::kCancelled, "{}", failure_->what());
    return;
  }
  const Path kept = Path(folder_).replace_extension(".undelivered");
  rename_durably(folder_, kept);
  fail(Kind::kFailed,
       "the coordinator could not store the job's files: {}\nThey are on its node, in {}.",
       failure_->what(), kept.native());
}

}  // namespace millrace
