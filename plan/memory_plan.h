#pragma once

#include <cstdint>
#include <vector>

#include "base/host.h"
#include "job/shapes.h"
#include "plan/gpu_plan.h"

namespace millrace {

/// What one worker is to do its work on.
struct WorkerPlacement {
  int rank = 0;
  Device device = kCpu;
  GraphLocation graph_location = GraphLocation::kHost;  ///< For a sampler on a GPU.
  std::uint64_t cache_rows = 0;                         ///< For a trainer on a GPU.
};

/// Where a job's data will live on a host and its GPUs, and the most memory that the job takes.
struct MemoryPlan {
  /// The first items are the dataset's: the graph, the features and the labels.
  static constexpr std::size_t kDatasetItems = 3;
  FeatureType feature_type = FeatureType::kF32;
  bool features_mapped = false;  ///< Read from the file, through the page cache.
  bool graph_mapped = false;
  /// Edges are held out of it, so it shares only the features with other jobs.
  bool owns_graph = false;
  std::uint64_t cache_rows = 0;  ///< Of a mapped table, copied into shared memory.
  bool ranked = false;           ///< Some cache has to choose its rows.
  int presample_threads = 1;     ///< They borrow the memory that the workers take later.
  std::uint64_t slot_bytes = 0;
  std::vector<PlanItem> items;
  MemoryBudget budget;
  std::vector<GpuPlan> gpus;

  std::uint64_t total() const { return total_of(items); }
  WorkerPlacement placement_of(int rank, Device device) const;
  /// The arrays, besides the features, that the job shares with others on the same dataset.
  std::vector<JobArray> shared_arrays(const JobConfig& config, const DatasetShape& dataset) const;
  bool maps(const JobArray& array) const {
    return graph_mapped && array.spec == &arrays::kNeighbors;
  }
};

/// Keeps as much in memory as fits, mapping the features first and then the graph's edges. Mapped
/// features get a cache. If nothing fits, throws Error{Kind::kNoRoom} with the figures and the
/// flags that help.
MemoryPlan plan_memory(const JobConfig& config, const DatasetShape& dataset, bool has_feature_file,
                       const MemoryBudget& budget, const GpuList& gpus = {});

/// The plan for the same job with other workers, once its data is loaded as `earlier` says.
MemoryPlan plan_workers_anew(const JobConfig& config, const DatasetShape& dataset,
                             MemoryPlan earlier, const GpuList& gpus);

}  // namespace millrace
