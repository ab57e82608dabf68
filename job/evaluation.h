#pragma once

#include "engine/dataset/shape.h"
#include "job/config.h"

namespace millrace {

// Which neighbours evaluation and `predict` read, so that the one measures what the other computes.

/// The --eval-fanout of a job that gives none: every neighbour where that is cheap and is what the
/// sampler stands in for. Otherwise it is empty, which means --fanout. `dataset` is from
/// `shape_for`.
Fanout default_eval_fanout(const JobConfig& config, const DatasetShape& dataset);

/// The fanout that the job's model predicts with. It is evaluation's, unless that was not given and
/// only estimates a mean or a sum over all the neighbours, which `predict` can afford to take.
Fanout prediction_fanout(const JobConfig& config, const Topology& topology = {});

}  // namespace millrace
