#pragma once

#include "engine/dataset/dataset.h"
#include "job/config.h"

namespace millrace {

// What a job learns of a dataset. Both refuse a --target, --relation or --relation-fanout that the
// dataset does not have, and the lack of one where there is a choice.

/// The target's table with its labels, or the relation of a job on links. A plain dataset is its
/// own.
const Dataset& subject_of(const JobConfig& config, const Dataset& dataset);

/// That part's shape, with a typed job's topology. Its widths are still those that are stored.
DatasetShape stored_shape(const JobConfig& config, const Dataset& dataset);

/// The names of the classes that the job has outputs for, as a JSON list.
std::string output_names(const JobConfig& config, const Dataset& subject);

}  // namespace millrace
