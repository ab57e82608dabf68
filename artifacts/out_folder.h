#pragma once

#include "base/file.h"

namespace millrace {

/// Refuses a folder that cannot be written, or that has a model or a checkpoint and is not to be
/// overwritten.
void check_out_folder(const Path& folder, bool overwrite);

/// Refuses a folder in which a file that a run writes is there already, and is no run's.
void check_no_foreign_files(const Path& folder);

/// Creates and checks the folder, and holds it against other jobs until the result is closed.
UniqueFd lock_out_folder(const Path& folder, bool overwrite);

}  // namespace millrace
