#pragma once

#include <string>

#include "engine/dataset/dataset.h"
#include "job/config.h"
#include "millrace/v1/node_service.pb.h"
#include "plan/memory_plan.h"
#include "services/node/file_store.h"
#include "services/node/node_settings.h"
#include "store/job_inputs.h"

namespace millrace {

/// Whether the job could get a GPU. If not, the driver need not be started.
bool may_use_gpus(const v1::JobSpec& spec);

/// Adds what the coordinator must know of the dataset. Throws the reason if that is unusable.
void survey_training(const v1::JobSpec& given, const NodeSettings& settings, const FileStore& files,
                     v1::Survey& survey);

/// A job that this host can run, with its dataset open.
class PlannedJob {
 public:
  /// Makes every check that is quick at any size, changes nothing, and throws the reason if the job
  /// must be refused.
  PlannedJob(const v1::Order& order, GpuList gpus, NodeSettings settings, const FileStore& files);

  /// Opens the --init-from model, if there is one. That of a job comes from the coordinator.
  std::optional<InputFile> open_initial_model(const FileStore& files,
                                              const std::stop_token& stop) const;

  /// Takes the workers of a later order, and leaves the data where it was planned.
  void place(const v1::Order& order, GpuList gpus);

  /// The placement of a sampler, which the plan need not have foreseen.
  WorkerPlacement place_sampler(int rank, Device device) const;

  const JobConfig& config() const { return config_; }
  const Dataset& dataset() const { return dataset_; }
  const JobInputs& inputs() const { return inputs_; }
  /// `identity_of` the dataset, from before any of it was loaded.
  const std::string& identity() const { return identity_; }
  const MemoryPlan& memory() const { return memory_; }
  v1::Plan message() const;

 private:
  void take_order(const v1::Order& order);

  GpuList gpus_;
  NodeSettings settings_;
  Dataset dataset_;
  int host_;
  Path working_folder_;
  std::string identity_;
  JobConfig config_;
  std::string initial_job_;
  JobInputs inputs_;
  DatasetShape shape_;  ///< As the job sees it.
  std::vector<std::string> warnings_;
  std::string reason_;
  bool single_gpu_ = false;
  std::string ranking_file_;
  MemoryPlan memory_;
};

}  // namespace millrace
