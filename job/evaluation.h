#pragma once

#include "engine/dataset/shape.h"
#include "job/config.h"

namespace millrace {

// What evaluation and `predict` read, so that the one measures what the other computes.

/// The --eval-fanout of a job that gives none: every neighbour where that is cheap and is what the
/// sampler stands in for. Otherwise it is empty, which means --fanout. `dataset` is from
/// `shape_for`.
Fanout default_eval_fanout(const JobConfig& config, const DatasetShape& dataset);

/// The fanout that the job's model predicts with. It is evaluation's, unless that was not given and
/// only estimates a mean or a sum over all the neighbours, which `predict` can afford to take.
Fanout prediction_fanout(const JobConfig& config, const Topology& topology = {});

/// The type that a saved model reads features in, from a dataset that stores them as `stored`.
/// Nothing is rounded to int8: levels fitted to this dataset would let one outlier change every
/// answer.
std::optional<FeatureType> prediction_feature_type(const JobConfig& config, FeatureType stored);

/// What to tell a user whose model has that score on the metric that judges it. Empty unless the
/// score is too good to trust.
std::string_view leak_advice(std::string_view metric, double score);

}  // namespace millrace
