#pragma once

#include "engine/dataset/labels.h"
#include "importers/nodes/numbering.h"

namespace millrace::importers {

/// Writes the three splits, each in ascending order and without unlabelled nodes. If the parts give
/// none, it draws them at random, from the seed. `labels` is empty if there are none.
SplitSizes write_splits(const Parts& parts, const Numbering& numbering,
                        std::span<const Label> labels, const ImportOptions& options,
                        const Path& folder, const Work& work, Report& report);

}  // namespace millrace::importers
