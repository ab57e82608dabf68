#pragma once

#include <optional>
#include <string>

#include "millrace/v1/node_service.pb.h"
#include "plan/memory_plan.h"
#include "plan/placement.h"
#include "plan/rebalancer.h"
#include "services/coordinator/ledger.h"

namespace millrace {

/// Decides one job's workers and their devices, from its submission to its end.
class JobPlacer {
 public:
  /// Places the job on the host that `survey` describes. Throws the reason if it cannot.
  JobPlacer(std::string job_id, v1::JobSpec given, int cores, const v1::Survey& survey);

  /// The job as it is placed now, with its spec resolved.
  v1::Order order() const;

  /// What the job takes of its node agent with the workers that it has now. Throws the reason if
  /// they do not fit.
  Claim claim() const;

  /// Keeps later placements within what the job holds and what is free beside it.
  void set_room(std::uint64_t bytes, std::optional<int> ports);

  /// Learns where the agent is loading the data, which later placements must leave as it is.
  void on_plan(const v1::Plan& plan);

  /// Places the job again, with the GPUs as they are now and any timings. Throws as above.
  void place_again(const v1::PlacementRequest& request);

  /// Returns the samplers that the job should have from now on, if that has changed.
  std::optional<v1::SamplerSet> on_progress(const v1::Progress& progress);

 private:
  void place_job();
  void place_prediction();
  v1::JobSpec resolve(const Placement& placement, bool spare_slots) const;
  MemoryPlan plan(const v1::JobSpec& resolved) const;
  v1::JobSpec in_this_queue(const Placement& placement) const;
  MemoryPressure pressure(const v1::JobSpec& resolved) const;

  std::string job_id_;
  v1::JobSpec given_;
  PlacementConstraints constraints_;
  JobConfig config_;  ///< Without its workers.
  v1::Survey survey_;
  DatasetShape dataset_;
  Host host_;
  std::optional<StageTimes> times_;
  std::optional<MemoryPlan> loaded_;
  std::optional<int> ports_;  ///< For the workers' metrics, if they are limited.
  Placement placement_;
  v1::JobSpec resolved_;
  Rebalancer rebalancer_;
};

}  // namespace millrace
