#pragma once

#include <optional>
#include <string>

#include "engine/tasks/metrics.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// "81.2%" for an accuracy, and "0.8123" for any other.
std::string value_text(Metric metric, double value);

/// ` for "fraud"`, if the metric is about the positive one of two classes.
std::string for_positive(Metric metric, const std::string& positive_class);

/// The metric that a job selects its epochs by, once it has a plan.
Metric leading_metric(const v1::Job& job);

/// "test accuracy 81.2%", or the same of the validation, if the job's model has either.
std::optional<std::string> score_text(const v1::Job& job);

/// A row for each metric of the job's model, with the trivial baseline's beside it.
std::string scores_text(const v1::Job& job);

}  // namespace millrace
