#pragma once

#include <optional>

#include "engine/dataset/dataset.h"
#include "millrace/v1/job.pb.h"
#include "services/common/address.h"
#include "worker/job_config.h"
#include "worker/memory_plan.h"

namespace millrace {

/// A job that this host can run, with its dataset open.
struct PlannedJob {
  JobConfig config;
  Dataset dataset;
  MemoryPlan memory;

  v1::Plan message() const;
};

/// Makes every check that is quick at any size, changes nothing, and throws the reason if the job
/// must be refused. `spec` is settled.
PlannedJob plan_job(const v1::JobSpec& spec, const std::optional<PortRange>& worker_ports);

}  // namespace millrace
