#pragma once

#include "importers/writers/labels.h"

namespace millrace::importers {

/// Writes targets.bin. A node that has any value comes back as of class 0.
///
/// A multi-label task's columns hold 0 or 1 each, or its one column has the names of a node's
/// labels between commas, semicolons or bars. Those are numbered in the order of their bytes.
Labels write_targets(const TargetTable& source, const Numbering& numbering,
                     const TestExamples& tested, const ImportOptions& options, const Path& folder,
                     Report& report);

/// The same for a dataset that has the file.
Labels copy_targets(const StoredLabels& source, const Path& folder, const Work& work);

}  // namespace millrace::importers
