#pragma once

#include <functional>
#include <stop_token>

#include "engine/dataset/dataset.h"
#include "job/config.h"
#include "store/job_inputs.h"

namespace millrace {

struct SplitMetrics {
  Metrics valid = {};
  Metrics test = {};
};

/// Trains a job's model afresh on the CPU, and keeps nothing of it. It has no neighbours, degrees,
/// histories or pair features. It is measured on the examples that its --init-from model would be,
/// whose links are held out by `split_seed`. `on_progress` gets the share of the epochs that is
/// done.
SplitMetrics train_without_graph(JobConfig config, const Dataset& dataset, std::uint64_t split_seed,
                                 const std::stop_token& stop,
                                 const std::function<void(double)>& on_progress);

}  // namespace millrace
