#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "job/config.h"

namespace millrace {

/// What the user has fixed. The rest is open.
struct PlacementConstraints {
  DeviceChoice device = DeviceChoice::kAny;
  std::optional<int> samplers;
  std::optional<int> trainers;
  std::optional<int> max_samplers;
  std::vector<Device> sampler_devices;  ///< Dealt out in turn, if there are more samplers.
  std::vector<Device> trainer_devices;
  std::optional<std::uint64_t> batches_per_step;
  bool single_gpu = false;
  bool timed = false;  ///< Time the workers even on the CPU, where by default one sampler starts.
  std::vector<std::uint32_t> trainer_shares = {};
};

/// `config` has not been placed yet.
PlacementConstraints constraints_of(const JobConfig& config);

/// Refuses constraints that contradict one another on any host.
void check_constraints(const PlacementConstraints& constraints);

}  // namespace millrace
