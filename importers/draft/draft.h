#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "importers/work.h"

namespace millrace::importers {

/// The text of a schema for the tables of a folder or a database, with its guesses in comments. Its
/// paths start from `home`, which is where it will be kept, or without one from the root.
std::string draft_schema(const Path& source, const std::optional<Path>& home, const Work& work);

}  // namespace millrace::importers
