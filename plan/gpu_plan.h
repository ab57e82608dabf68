#pragma once

#include <cstdint>
#include <vector>

#include "engine/dataset/shape.h"
#include "engine/gpu/device.h"
#include "engine/sampling/sampler.h"
#include "job/config.h"
#include "plan/plan_item.h"

namespace millrace {

/// The workers that one GPU has.
struct GpuWorkers {
  bool trainer = false;
  bool reduces = false;  ///< That trainer is one of several.
  int samplers = 0;
};

/// What a job keeps in one GPU's memory.
struct GpuPlan {
  Gpu gpu;
  GpuWorkers workers;
  GraphLocation graph_location = GraphLocation::kHost;
  std::uint64_t cache_rows = 0;
  std::vector<PlanItem> items;

  std::uint64_t total() const { return total_of(items); }
  bool fits() const { return total() <= gpu.free_bytes; }
};

/// Keeps the graph on the GPU if it fits, and gives the feature cache what `config` asks for or
/// else all that is left. The plan may not fit.
GpuPlan plan_gpu(const JobConfig& config, const DatasetShape& dataset, const Gpu& gpu,
                 GpuWorkers workers);

/// Throws Error{Kind::kNoRoom}, with the figures and the flags that help, unless the plan fits.
/// `way_out` is any other that the caller knows of.
void require_fit(const GpuPlan& plan, std::string_view way_out = {});

/// The plans of the GPUs that the job's workers are on, in order. Refuses a job that does not fit.
std::vector<GpuPlan> plan_gpus(const JobConfig& config, const DatasetShape& dataset,
                               const GpuList& gpus);

/// What a GPU's stores of all the tables take, with so many rows cached.
struct GpuStoreSizes {
  std::uint64_t bytes = 0;
  // The most that one batch can miss.
  std::uint64_t staged_rows = 0;
  std::uint64_t staged_bytes = 0;
};
GpuStoreSizes gpu_store_sizes(const JobConfig& config, const DatasetShape& dataset,
                              std::uint64_t cache_rows);

/// The rows that --cache-percentage asks for, if it is given.
std::optional<std::uint64_t> asked_cache_rows(const JobConfig& config, const DatasetShape& dataset);

/// The most rows that the whole job can read. To cache more would only delay a short job.
std::uint64_t useful_cache_rows(const JobConfig& config, const DatasetShape& dataset);

}  // namespace millrace
