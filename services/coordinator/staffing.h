#pragma once

#include <optional>
#include <string>

#include "millrace/v1/node_service.pb.h"
#include "worker/placement.h"
#include "worker/rebalancer.h"

namespace millrace {

/// Decides one job's workers and their devices, from its submission to its end.
class Staffing {
 public:
  /// Places the job on the host that `survey` describes. Throws the reason if it cannot.
  Staffing(std::string job_id, v1::JobSpec given, int cores, const v1::Survey& survey);

  /// The job as it is placed now, with its spec settled.
  v1::Order order() const;

  /// Learns how many samplers the node has room for.
  void on_plan(const v1::Plan& plan);

  /// Places the job for good.
  void on_timings(const v1::Timings& timings);

  /// Returns the samplers that the job should have from now on, if that has changed.
  std::optional<v1::SamplerSet> on_progress(const v1::Progress& progress);

 private:
  std::string job_id_;
  v1::JobSpec given_;
  Wishes wishes_;
  JobConfig config_;  ///< Without its workers.
  DatasetShape dataset_;
  Host host_;
  Placement placement_;
  Rebalancer rebalancer_;
};

}  // namespace millrace
