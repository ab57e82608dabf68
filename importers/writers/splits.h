#pragma once

#include "importers/nodes/numbering.h"
#include "importers/writers/drawn_split.h"
#include "importers/writers/labels.h"
#include "importers/writers/time_splits.h"

namespace millrace::importers {

/// Writes the three splits, each in ascending order and without unlabelled nodes. If the parts give
/// none, it draws them. Refuses splits that share a node, and warns of a class that training lacks.
/// `edges` is for the rows of a table of edges. With `periods`, splits go by time and are not
/// drawn.
SplitSizes write_splits(const Parts& parts, const Numbering& numbering, const Labels& labels,
                        const ImportOptions& options, const Path& folder, const Work& work,
                        Report& report, const EdgeRows* edges = nullptr,
                        Periods* periods = nullptr);

}  // namespace millrace::importers
