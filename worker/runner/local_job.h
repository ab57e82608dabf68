#pragma once

#include <optional>
#include <vector>

#include "engine/gpu/device.h"
#include "job/config.h"
#include "worker/meter.h"
#include "worker/trainer_loop.h"

namespace millrace {

// A job with no coordinator, node agent or gRPC: the two loops in forks of this process, which must
// not have used OpenMP or CUDA.

/// `list_gpus`, without starting the driver in this process.
GpuList list_gpus_in_a_fork();

struct LocalResult {
  std::vector<EpochReport> epochs;
  std::optional<double> test_accuracy;
  std::vector<WorkerStats> trainers;
  std::vector<WorkerStats> samplers;
};

/// Plans, loads and runs the job. Workers print their warnings and errors to stderr.
LocalResult run_local_job(const JobConfig& config, const GpuList& gpus = {});

}  // namespace millrace
