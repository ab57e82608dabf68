#pragma once

#include "plan/prediction_plan.h"
#include "predict/node_names.h"

namespace millrace {

/// Gives each of the `examples` a time, unless its list had them: `at`, or by default the dataset's
/// latest event. An event keeps its own. Without a list, the examples are all the rows that exist
/// by then. `names` has one for each of the task's tables. Refuses a listed row that does not exist
/// yet.
void set_example_times(const PredictionTask& task, const Dataset& dataset, const std::string& at,
                       std::span<const NodeNames* const> names, NodeList& examples);

/// Empty for a table without times.
std::vector<Time> row_times(const Dataset& table);

}  // namespace millrace
