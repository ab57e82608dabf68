#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/dataset/shape.h"
#include "engine/gpu/device.h"
#include "job/config.h"
#include "plan/constraints.h"

namespace millrace {

// Which workers a job gets, and on what. These are pure functions, so hosts are tested as tables.

struct Host {
  int cores = 1;
  GpuList gpus;
};

/// Seconds for one batch.
struct StageTimes {
  double train = 0;
  double cpu_sample = 0;
  std::optional<double> gpu_sample;
};

struct Placement {
  std::vector<Device> trainers;
  std::vector<Device> samplers;
  std::optional<int> max_samplers;  ///< Set if samplers may come and go while the job runs.
  std::string reason;
  /// The samplers are a first guess. Time the workers, and place the job again.
  bool provisional = false;
  Device trial_sampler = kCpu;  ///< The GPU to time a sampler on, if any could have one.
  /// For one host's GPUs. Unless it is given, it counts the GPUs that are visible, and so is the
  /// same whichever of them the job gets. Elsewhere a step has a batch for each trainer.
  std::optional<std::uint64_t> batches_per_step = {};
  /// Each trainer's batches in a step. Empty for even shares.
  std::vector<std::uint32_t> trainer_shares = {};
};

/// What some workers would cost the host's memory and ports, from the best to the worst.
enum class MemoryPressure : std::uint8_t { kNone, kFeaturesMapped, kGraphMapped, kNoRoom };
using PressureOf = std::function<MemoryPressure(const Placement&)>;

/// The number of trainers never depends on `times`. Of the splits that strain the host least, picks
/// the one with the best predicted throughput, and of equal ones that with fewest GPUs. No GPU gets
/// two trainers, and a taken one gets nothing. `config` need not have its workers yet. Throws
/// Error{Kind::kInvalid} or Error{Kind::kNoRoom} if the constraints cannot be met.
Placement place(const PlacementConstraints& constraints, const JobConfig& config,
                const DatasetShape& dataset, const Host& host, const PressureOf& pressure,
                const std::optional<StageTimes>& times = {});

/// Where one more sampler would go, given the workers in `now`: on a free GPU that holds the graph,
/// unless GPUs were timed as slower, or else on a core.
std::optional<Device> place_another_sampler(const PlacementConstraints& constraints,
                                            const JobConfig& config, const DatasetShape& dataset,
                                            const Host& host, const PressureOf& pressure,
                                            const std::optional<StageTimes>& times,
                                            const Placement& now);

}  // namespace millrace
