#pragma once

#include <vector>

#include "importers/times/dataset_times.h"

namespace millrace::importers {

/// The examples of a target with times of its own: one for each row of its table of labels.
struct Examples {
  std::vector<NodeId> of_row;  ///< Each row's place in the order of time, and then of node.
  TimeRange range;
};

/// Writes times.bin and example_rows.bin. Refuses two rows with one node and time, and a row before
/// its node exists. Holds 20 bytes an example meanwhile.
Examples write_examples(TargetPart& target, const DatasetTimes& times, const Path& folder,
                        const Work& work);

}  // namespace millrace::importers
