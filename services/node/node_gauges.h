#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "services/node/job_run.h"
#include "services/telemetry/metrics.h"

namespace millrace {

/// What the node agent's metrics show. The main thread writes it and the metrics server reads it.
class NodeGauges {
 public:
  NodeGauges(int cores, std::optional<std::uint64_t> allowed_bytes)
      : cores_(cores), allowed_bytes_(allowed_bytes) {}

  /// Call it after each poll, and only once with a job that has ended.
  void show(const JobRun& run);

  /// Call it once the driver has been started, which a scrape should not do.
  void watch_gpus() { watching_gpus_ = true; }

  void collect(const DatasetCache& dataset_cache, Scrape& scrape) const;

 private:
  struct JobSeries {
    v1::Progress progress;
    std::int64_t queue_slots = 0;
    SegmentBytes own_bytes{};
    std::uint64_t planned_bytes = 0;
    std::vector<Device> devices;  ///< One for each worker.
  };

  int cores_;
  std::optional<std::uint64_t> allowed_bytes_;
  std::atomic<bool> watching_gpus_ = false;
  mutable std::mutex mutex_;
  v1::Work past_samplers_;
  v1::Work past_trainers_;
  std::map<std::string, JobSeries> jobs_;
};

}  // namespace millrace
