#include "services/common/out_folder.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "worker/checkpoint_folder.h"
#include "worker/model_card.h"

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

UniqueFd lock_out_folder(const Path& folder, bool overwrite) {
  create_folder(folder);
  std::optional<UniqueFd> lock = try_lock_folder(folder);
  if (!lock)
    fail(Kind::kInvalid, "another job is writing to {}. Choose another --out.", folder.native());
  check_out_folder(folder, overwrite);
  return std::move(*lock);
}

}  // namespace millrace
