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
  PredictionRun(const v1::Order& order, NodeContext node);

  /// Its memory comes and goes by the layer, so all of it may be still to come.
  std::uint64_t bytes_to_come() const override { return job_.plan().needed_bytes(); }

 private:
  bool work() override;
  void abort_work(const Error& reason) override;
  void handle_order(const v1::JoinResponse& message) override;
  bool fill_assignment(v1::Assignment& assignment, const WorkerProcess& worker) const override;
  void on_report(WorkerProcess& worker, const v1::AttachRequest& message) override;
  void poll_workers() override;
  void write_results(const v1::Job& ended) override;
  void close_folder() override { lock_ = {}; }

  void prepare();
  void take_inputs(v1::PredictionSpec& asked, const std::stop_token& stop) const;
  std::string with_user_paths(const std::string& text) const override;
  void take_plan();
  void start_predictor();
  std::optional<Device> lease_gpu();

  Path folder_;
  UniqueFd lock_;
  PlannedPrediction planned_;
  BackgroundTask<PlannedPrediction> preparing_;
  std::optional<Device> device_;
};

}  // namespace millrace
