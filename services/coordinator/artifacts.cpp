#include "services/coordinator/artifacts.h"

#include <algorithm>

#include "base/staged_folder.h"
#include "services/common/file_chunks.h"

namespace millrace {

std::vector<v1::Artifact> Artifacts::list(const std::string& id) const {
  std::vector<v1::Artifact> artifacts;
  if (root_.empty() || !entry_exists(folder_of(id))) return artifacts;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(id))) {
    std::error_code gone;
    const std::uintmax_t bytes = entry.file_size(gone);
    if (gone || !is_file_name(entry.path().filename())) continue;
    v1::Artifact& artifact = artifacts.emplace_back();
    artifact.set_name(entry.path().filename().native());
    artifact.set_size_bytes(static_cast<std::int64_t>(bytes));
  }
  std::ranges::sort(artifacts, {}, &v1::Artifact::name);
  return artifacts;
}

InputFile Artifacts::open(const std::string& id, const std::string& name) const {
  check_file_name(name);
  if (root_.empty() || !entry_exists(folder_of(id) / name))
    fail(Kind::kNotFound, "job {} has no artifact {}.", id, excerpt(name));
  return InputFile(folder_of(id) / name, full_path(root_));
}

void Artifacts::store(const std::string& id, const std::string& name,
                      const std::function<void(const OutputFile&)>& fill) const {
  check_file_name(name);
  if (root_.empty()) fail(Kind::kNotNow, "this coordinator keeps no files.");
  create_folder(folder_of(id));
  write_atomically(folder_of(id) / name, fill);
}

void Artifacts::remove_result(const std::string& id) const {
  if (!root_.empty()) std::filesystem::remove(folder_of(id) / "result.json");
}

void Artifacts::remove_all(const std::string& id) const {
  if (!root_.empty()) std::filesystem::remove_all(folder_of(id));
}

}  // namespace millrace
