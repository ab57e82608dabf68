#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/host.h"
#include "engine/dataset/shape.h"
#include "worker/job_config.h"

namespace millrace {

/// Where a job's data will live on a host, and the most memory that the job takes there.
struct MemoryPlan {
  struct Item {
    std::string name;
    std::uint64_t bytes = 0;
    std::string detail;
  };

  FeatureType feature_type = FeatureType::kF32;
  bool features_mapped = false;  ///< Read from the file, through the page cache.
  bool graph_mapped = false;
  std::uint64_t slot_bytes = 0;
  std::vector<Item> items;
  MemoryBudget budget;

  std::uint64_t total() const;
};

/// Keeps as much in memory as fits, mapping the features first and then the graph's edges.
/// If nothing fits, throws Error{Kind::kNoRoom} with the figures and the flags that help.
MemoryPlan plan_memory(const JobConfig& config, const DatasetShape& dataset, bool has_feature_file,
                       MemoryBudget budget);

}  // namespace millrace
