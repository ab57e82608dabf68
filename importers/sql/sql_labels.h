#pragma once

#include "importers/times/dataset_times.h"
#include "importers/times/windows.h"

namespace millrace::importers {

// Both leave their labels in a file in `scratch`, a new folder, and make that the target's source.

/// Computes the target's expression for each row of its owner's table.
void compute_row_labels(TargetPart& target, const TypedPart& owner, const Numbering& numbering,
                        const Path& scratch, const Work& work);

/// Computes the target's aggregate for each window and active node. Those for which it is not NULL
/// are the examples, whose times.bin and example_rows.bin go to `folder`. Returns their number.
std::uint64_t compute_window_labels(TargetPart& target, const TypedParts& typed,
                                    const DatasetTimes& times, const Windows& windows,
                                    const Path& scratch, const Path& folder, const Work& work);

}  // namespace millrace::importers
