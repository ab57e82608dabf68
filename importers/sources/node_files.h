#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/folder.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Adds the features, labels, splits and rows' ids that `inputs` hold, in place of any that `parts`
/// has. One table may hold them all, and its label and split columns are never taken as features.
void add_node_files(const Inputs& inputs, const ImportOptions& options, Parts& parts,
                    Report& report);

}  // namespace millrace::importers
