#include "artifacts/out_folder.h"

#include "artifacts/checkpoint_folder.h"
#include "artifacts/model_card.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {

void check_out_folder(const Path& folder, bool overwrite) {
  Path existing = folder;
  while (!entry_exists(existing)) existing = existing.parent_path();
  check_writable(existing);
  if (overwrite) return;
  if (const auto checkpoints = list_checkpoints(folder); !checkpoints.empty()) {
    fail(Kind::kInvalid,
         "{} already holds a run, at step {}. Choose another --out, or add --overwrite to replace "
         "it. `millrace train --resume` goes on with it.",
         folder.native(), commas(checkpoints.front()));
  }
  if (entry_exists(folder / kModelFile)) {
    fail(Kind::kInvalid, "{} already holds a model. Choose another --out, or add --overwrite.",
         folder.native());
  }
}

void check_no_foreign_files(const Path& folder) {
  for (const auto& [name, mark] : {std::pair("result.json", "\"millrace_version\""),
                                   {"history.jsonl", R"({"format_version":1,"epoch")"}}) {
    if (!entry_exists(folder / name)) continue;
    const InputFile file(folder / name);
    std::string start(std::min<std::uint64_t>(file.size(), 100), ' ');
    file.read(0, std::span(start));
    if (start.empty() || start.find(mark) != std::string::npos) continue;
    fail(Kind::kInvalid,
         "{} is not from Millrace, and a run would replace it. Choose another --out, or add "
         "--overwrite.",
         (folder / name).native());
  }
}

UniqueFd lock_out_folder(const Path& folder, bool overwrite) {
  create_folder(folder);
  std::optional<UniqueFd> lock = try_lock_folder(folder);
  if (!lock)
    fail(Kind::kInvalid, "another job is writing to {}. Choose another --out.", folder.native());
  check_out_folder(folder, overwrite);
  return std::move(*lock);
}

}  // namespace millrace
