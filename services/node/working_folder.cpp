#include "services/node/working_folder.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <spdlog/spdlog.h>

#include "artifacts/checkpoint_folder.h"
#include "services/rpc/file_chunks.h"

namespace millrace {
namespace {

constexpr const char* kWorkingSuffix = ".running";

void upload_leftovers(const Path& folder, const FileStore& store, const std::stop_token& stop) {
  const std::vector<std::string> words = absl::StrSplit(folder.stem().native(), '-');
  const std::vector<std::uint64_t> checkpoints = list_checkpoints(folder);
  std::uint64_t attempt = 0;
  try {
    if (!checkpoints.empty() && absl::SimpleAtoi(words.at(1), &attempt))
      store.upload(words[0], attempt, InputFile(folder / checkpoint_name(checkpoints[0])), stop);
  } catch (const Error& error) {
    if (error.kind() == Kind::kNotFound) {
      spdlog::warn("the coordinator does not know job {}. Its checkpoints stay in {}", words[0],
                   set_aside(folder).native());
      return;
    }
    if (error.kind() != Kind::kNotNow) throw;
  }
  std::filesystem::remove_all(folder);
}

}  // namespace

Path working_folder(const Path& state, const v1::Order& order) {
  const std::string name =
      fmt::format("{}-{}-{}{}", order.job_id(), order.attempt(), order.host(), kWorkingSuffix);
  check_file_name(name);
  return state / "node" / name;
}

Path set_aside(const Path& folder) {
  Path kept = Path(folder).replace_extension(".undelivered");
  rename_durably(folder, kept);
  return kept;
}

void upload_working_folders(const Path& state, const FileStore& store,
                            const std::stop_token& stop) {
  create_folder(state / "node");
  for (const auto& entry : std::filesystem::directory_iterator(state / "node")) {
    if (entry.path().extension() != kWorkingSuffix) continue;
    // Another node agent may share the state folder, and be at the same one.
    try {
      if (const std::optional<UniqueFd> lock = try_lock_folder(entry))
        upload_leftovers(entry, store, stop);
    } catch (...) {
      const Error error = current_error();
      if (error.kind() == Kind::kTimeout || error.kind() == Kind::kCancelled) throw;
      spdlog::warn("{} stays: {}", entry.path().native(), error.what());
    }
  }
}

}  // namespace millrace
