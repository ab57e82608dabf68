#pragma once

#include "millrace/v1/node_service.pb.h"
#include "plan/prediction_plan.h"
#include "services/node/file_store.h"
#include "services/node/node_settings.h"

namespace millrace {

/// A prediction that this host can run.
struct PlannedPrediction {
  /// With this host's paths, and as its memory limit the budget that it was planned against.
  v1::JobSpec spec;
  v1::Plan plan;
  std::uint64_t gpu_bytes = 0;  ///< 0 on the CPU.
};

/// Makes every check that is quick at any size, changes nothing, and throws the reason if the job
/// must be refused. `spec` has its threads.
PlannedPrediction plan_prediction(v1::JobSpec spec, const MemoryBudget& memory, const GpuList& gpus,
                                  const NodeSettings& settings, const FileStore& files);

}  // namespace millrace
