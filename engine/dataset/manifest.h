#pragma once

#include <string>

#include "base/file.h"

namespace millrace {

/// Refuses a dataset whose optional manifest.json has a newer format version, or requires a
/// capability that this release lacks. Reading such a dataset by meta.txt alone would misread it.
void check_manifest(const Path& folder);

/// The manifest.json of a dataset that requires nothing beyond GNNLab's layout.
std::string plain_manifest();

}  // namespace millrace
