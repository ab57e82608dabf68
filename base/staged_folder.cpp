#include "base/staged_folder.h"

#include <unistd.h>

#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace millrace {

namespace {

namespace fs = std::filesystem;

void require_empty_folder(const Path& folder) {
  std::error_code error;
  const fs::directory_iterator first(folder, error);
  if (error)
    fail(Kind::kInvalid, "{} already exists, and cannot be used as a folder: {}", folder.native(),
         error.message());
  if (first == fs::directory_iterator()) return;
  const std::string name = first->path().filename();
  fail(Kind::kInvalid, "{} already exists and holds {}{}. Choose another folder, or empty it.",
       folder.native(), excerpt(name),
       name.find(".partial-") == std::string::npos ? "" : ", from a run that did not finish");
}

}  // namespace

StagedFolder::StagedFolder(const Path& destination, std::uint64_t bytes, Replaces replaces)
    : destination_(full_path(destination)), replaces_(std::move(replaces)) {
  const bool exists = entry_exists(destination_);
  if (exists && !(replaces_ && fs::is_directory(destination_))) require_empty_folder(destination_);
  // A folder that exists is kept: it may be a mount point, or some shell's working directory.
  const Path home = exists ? destination_ : destination_.parent_path();
  create_folder(home);
  if (const std::uint64_t free = fs::space(home).available; bytes > free) {
    fail(Kind::kNoRoom, "{} needs about {}, and its disk has {} free.", destination.native(),
         human_bytes(bytes), human_bytes(free));
  }
  staging_ = home / fmt::format("{}.partial-{}", destination_.filename().native(), getpid());
  create_folder(staging_);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void StagedFolder::commit(const Path& last) const {
  if (staging_.parent_path() != destination_) {
    rename_durably(staging_, destination_);
    return;
  }
  if (replaces_) {
    fs::remove(destination_ / last);
    for (const Path& file : std::vector<Path>(fs::directory_iterator(destination_), {})) {
      if (replaces_(file.filename())) fs::remove_all(file);
    }
  }
  const std::vector<Path> files(fs::directory_iterator(staging_), {});
  for (const Path& file : files) {
    if (file.filename() != last) rename_durably(file, destination_ / file.filename());
  }
  rename_durably(staging_ / last, destination_ / last);
}

}  // namespace millrace
