#pragma once

#include <optional>
#include <stop_token>

#include "base/error.h"
#include "job/config.h"
#include "plan/memory_plan.h"
#include "shm/batch_queue.h"
#include "store/shared_job.h"
#include "worker/meter.h"

namespace millrace {

/// Trainers own slots under their ranks, and samplers under the numbers after those.
inline Owner sampler_owner(const JobConfig& config, int rank) {
  return static_cast<Owner>(config.trainers + rank);
}

/// Fills the queue's slots until every batch has been read or the queue is closed. Once `retire` is
/// requested, it ends after its next batch.
void run_sampler(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 Meter& meter, const Warn& warn, const std::stop_token& retire = {});

struct SamplingTimes {
  double cpu = 0;
  std::optional<double> gpu;  ///< If the sampler is on one, and it can reach the graph.
};

/// The seconds that a batch takes to sample. It writes over the queue.
SamplingTimes time_sampler(const JobConfig& config, const SharedJob& job,
                           const WorkerPlacement& placement, const Warn& warn);

}  // namespace millrace
