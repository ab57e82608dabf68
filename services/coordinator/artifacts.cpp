#include "services/coordinator/artifacts.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "artifacts/checkpoint_folder.h"
#include "report/page.h"
#include "services/rpc/endpoint.h"
#include "services/rpc/file_chunks.h"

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
  const Path temporary = folder_of(id) / fmt::format(".{}.partial", random_hex(16));
  const absl::Cleanup discard = [&] { unlink(temporary.c_str()); };
  const OutputFile file(temporary);
  fill(file);
  file.sync();
  rename_durably(temporary, folder_of(id) / name);
}

std::vector<std::uint64_t> Artifacts::checkpoints(const std::string& id) const {
  return root_.empty() ? std::vector<std::uint64_t>() : list_checkpoints(folder_of(id));
}

void Artifacts::remove_partial(const std::string& id) const {
  if (root_.empty()) return;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(id), none)) {
    if (entry.path().extension() == ".partial") std::filesystem::remove(entry, none);
  }
}

void Artifacts::amend_result(const std::string& id, const std::string& json) const {
  const Path path = folder_of(id) / "result.json";
  try {
    if (entry_exists(path)) write_atomically(path, json);
  } catch (const Error& error) {
    spdlog::warn("the result of job {} counts only one host's work: {}", id, error.what());
  }
}

void Artifacts::remove_result(const std::string& id) const {
  if (root_.empty()) return;
  for (const char* const name : {"result.json", kReportFile})
    std::filesystem::remove(folder_of(id) / name);
}

void Artifacts::remove_all(const std::string& id) const {
  if (!root_.empty()) std::filesystem::remove_all(folder_of(id));
}

}  // namespace millrace
