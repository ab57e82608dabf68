#include "importers/writers/staging.h"

#include <algorithm>

#include "base/error.h"
#include "engine/dataset/dataset.h"
#include "engine/dataset/meta.h"
#include "importers/sources/gnnlab.h"

namespace millrace::importers {
namespace {

constexpr std::array kPartFolders{"nodes", "edges", "relations", "targets"};

}  // namespace

bool belongs_to_dataset(const std::string& name) {
  constexpr std::array kOthers{"meta.txt", "manifest.json", "node_ids.bin", "node_ids.txt"};
  return std::ranges::count(kOthers, name) > 0 ||
         std::ranges::count(arrays::kAll, name, &ArraySpec::file) > 0 ||
         (name.starts_with("cache_by_") && name.ends_with(".bin"));
}

void check_destination(const Destination& out, const Path& source) {
  if (out.folder.empty())
    fail(Kind::kInvalid, "OUT is empty. Give the folder to write the dataset into.");
  if (std::error_code absent; std::filesystem::equivalent(out.folder, source, absent)) {
    fail(Kind::kInvalid, "{} is the source itself. Write the dataset into another folder.",
         out.folder.native());
  }
  if (!out.overwrite && entry_exists(out.folder / "meta.txt")) {
    fail(Kind::kInvalid, "{} already holds a dataset. Choose another folder, or pass --overwrite.",
         out.folder.native());
  }
}

std::unique_ptr<StagedFolder> stage_dataset(const Destination& out, std::uint64_t bytes,
                                            bool typed) {
  const bool replaces = out.overwrite && entry_exists(out.folder / "meta.txt");
  if (!replaces) return std::make_unique<StagedFolder>(out.folder, bytes);
  // Beside a plain dataset, a folder named "edges" is the user's.
  const bool was_typed = is_typed_dataset(out.folder);
  for (const char* const name : kPartFolders) {
    if (!typed || was_typed || !entry_exists(out.folder / name)) continue;
    fail(Kind::kInvalid, "{} is in the way of the dataset's own folder of that name. Move it away.",
         (out.folder / name).native());
  }
  return std::make_unique<StagedFolder>(out.folder, bytes, [was_typed](const std::string& name) {
    return belongs_to_dataset(name) || (was_typed && std::ranges::count(kPartFolders, name) > 0);
  });
}

void write_meta(const Path& folder, const DatasetShape& shape) {
  write_atomically(folder / "meta.txt", format_meta(shape));
}

void commit_dataset(const StagedFolder& staged, const DatasetShape& shape) {
  write_meta(staged.path(), shape);
  open_dataset(staged.path());
  staged.commit("meta.txt");
}

}  // namespace millrace::importers
