#pragma once

#include <string>
#include <vector>

#include "engine/dataset/dataset.h"
#include "job/config.h"

namespace millrace {

/// Refuses a job whose options this dataset cannot serve, as far as its files' sizes tell.
/// Returns the warnings for such a job, the dataset's own among them.
std::vector<std::string> check_suitability(const JobConfig& config, const Dataset& dataset);

/// The class that --positive names, in any letter case. Refuses a name that is neither of two.
/// `dataset` is the job's subject.
std::optional<Label> given_positive(const JobConfig& config, const Dataset& dataset);

/// The metric that makes an epoch the best.
inline Metric selected_metric(const JobConfig& config, const DatasetShape& shape) {
  return config.select_metric.value_or(shape.task->metrics(shape.classes).front());
}

/// Refuses options that are each in their range, and do not go together. Until the architecture is
/// known, as before an --init-from model has been read, what depends on that is not checked.
void check_together(const JobConfig& config, bool architecture_known);

}  // namespace millrace
