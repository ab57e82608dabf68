#pragma once

#include "worker/job_config.h"
#include "worker/meter.h"
#include "worker/shared_job.h"

namespace millrace {

/// Fills the queue's slots until every batch has been read or the queue is closed.
void run_sampler(const JobConfig& config, const SharedJob& job, int rank, Meter& meter);

}  // namespace millrace
