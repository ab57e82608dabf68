#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// A folder that is a dataset already, to be made undirected, split anew or given other features.
/// Returns nothing if the folder is not one.
std::optional<Parts> open_gnnlab(const Path& folder, const ImportOptions& options, Report& report);

bool is_typed_dataset(const Path& folder);

/// The dataset's feat.bin, which it must have.
Array feature_array(const Dataset& dataset);

}  // namespace millrace::importers
