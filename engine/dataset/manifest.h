#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace millrace {

/// The text of the dataset's manifest.json, if it has one. Refuses one that has a newer format
/// version, or requires a capability that this release lacks. Reading such a dataset by meta.txt
/// alone would misread it. `root` is as for InputFile.
std::optional<std::string> read_manifest(const Path& folder, const Path& root = {});

/// The manifest.json of a dataset that requires nothing beyond GNNLab's layout.
std::string plain_manifest();

}  // namespace millrace
