#pragma once

#include <stop_token>

#include "cli/private_cluster.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

struct TrainRequest {
  v1::JobSpec spec;
  ClusterOptions cluster;
  bool dry_run = false;
  bool json = false;
};

/// Starts a private coordinator and node agent, runs the job through their public API, and shows
/// it. Returns the exit status.
int run_train(TrainRequest request, const std::stop_token& interrupt);

}  // namespace millrace
