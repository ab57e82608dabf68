#pragma once

#include <string>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace millrace {

/// The full path of the dataset or model that a job names, from `root` unless it is absolute.
/// Throws Error{Kind::kDenied} if that is outside `root`, whether or not anything is there.
inline Path resolve_dataset(const std::string& dataset, const Path& root,
                            std::string_view what = "the dataset") {
  // Links after a folder that does not exist and a ".." are followed only the second time.
  Path folder = full_path(full_path(root / dataset));
  if (!is_within(folder, root)) {
    fail(Kind::kDenied,
         "{} {} leads outside the data root, {}. Put it there, or start the server with "
         "another --data-root.",
         what, excerpt(dataset), root.native());
  }
  return folder;
}

}  // namespace millrace
