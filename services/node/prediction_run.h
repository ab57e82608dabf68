#pragma once

#include <optional>

#include "services/node/background_task.h"
#include "services/node/job_run.h"
#include "services/node/planned_prediction.h"

namespace millrace {

/// Fetches the model, leases a GPU if it is to have one, and runs one predictor. One that dies is
/// replaced, and the next starts from the beginning.
class PredictionRun final : public JobRun {
 public:
  PredictionRun(const v1::Order& order, NodeFacilities node);

  /// Its memory comes and goes by the layer, so all of it may be still to come.
  std::uint64_t bytes_to_come() const override { return job_.plan().needed_bytes(); }

 private:
  bool work() override;
  void break_off(const Error& reason) override;
  void obey(const v1::JoinResponse& message) override;
  bool complete(v1::Assignment& assignment, const CrewMember& worker) const override;
  void hear(CrewMember& worker, const v1::AttachRequest& message) override;
  void look() override;
  void wind_up(const v1::Job& ended) override;
  void close_folder() override { lock_ = {}; }

  void prepare();
  void take_inputs(v1::PredictionSpec& asked, const std::stop_token& stop) const;
  std::string in_users_terms(const std::string& text) const override;
  void take_plan();
  void start_predictor();
  std::optional<Device> lease_gpu();

  Path folder_;
  UniqueFd lock_;
  PlannedPrediction planned_;
  Errand<PlannedPrediction> preparing_;
  std::optional<Device> device_;
};

}  // namespace millrace
