#include "plan/constraints.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

void check_trainers(const PlacementConstraints& constraints) {
  const std::vector<Device>& devices = constraints.trainer_devices;
  if (constraints.trainers && (has_gpu(devices) || devices.size() > 1) &&
      *constraints.trainers != std::ssize(devices)) {
    fail(Kind::kInvalid, "--trainers is {}, and --trainer-devices names {}. Give one for each.",
         *constraints.trainers, counted(devices.size(), "device"));
  }
  if (!has_gpu(devices)) return;
  if (std::ranges::count(devices, kCpu) > 0)
    fail(Kind::kInvalid, "--trainer-devices has both the CPU and a GPU. Use one kind.");
  if (std::set(devices.begin(), devices.end()).size() < devices.size()) {
    fail(Kind::kInvalid,
         "--trainer-devices names a GPU twice, and NCCL needs one for each trainer. "
         "--batches-per-step gives larger steps on fewer GPUs.");
  }
}

void check_shares_of_step(const PlacementConstraints& constraints) {
  const std::vector<std::uint32_t>& shares = constraints.trainer_shares;
  if (shares.empty()) return;
  const auto trainers = constraints.trainers.value_or(std::ssize(constraints.trainer_devices));
  const auto batches = std::reduce(shares.begin(), shares.end(), std::uint64_t{0});
  if (std::ranges::count(shares, 0) > 0)
    fail(Kind::kInvalid, "--trainer-shares has a 0. Give each trainer a batch or more.");
  if (trainers != std::ssize(shares) || constraints.batches_per_step != batches)
    fail(Kind::kInvalid,
         "--trainer-shares gives {} to {}. Add --trainers {} --batches-per-step {}, or change it.",
         counted(batches, "batch", "batches"), counted(shares.size(), "trainer"), shares.size(),
         batches);
}

void check_samplers(const PlacementConstraints& constraints) {
  const auto named = static_cast<int>(constraints.sampler_devices.size());
  if (constraints.samplers && *constraints.samplers < named) {
    fail(Kind::kInvalid, "--samplers is {}, and --sampler-devices names {}.", *constraints.samplers,
         counted(named, "device"));
  }
  if (const int first = constraints.samplers.value_or(named);
      constraints.max_samplers && *constraints.max_samplers < first) {
    fail(Kind::kInvalid, "--max-samplers is {}, and the job starts with {}.",
         *constraints.max_samplers, counted(first, "sampler"));
  }
}

}  // namespace

PlacementConstraints constraints_of(const JobConfig& config) {
  const auto given = [](auto count) {
    return count == kUnplaced ? std::nullopt : std::optional(count);
  };
  return {config.device,
          given(config.samplers),
          given(config.trainers),
          config.max_samplers,
          config.sampler_devices,
          config.trainer_devices,
          given(config.batches_per_step),
          config.single_gpu,
          config.time_workers,
          config.trainer_shares};
}

void check_constraints(const PlacementConstraints& constraints) {
  for (const auto& [flag, named] :
       {std::pair("--sampler-devices", constraints.sampler_devices.size()),
        {"--trainer-devices", constraints.trainer_devices.size()}}) {
    if (named > kMaxWorkers)
      fail(Kind::kInvalid, "{} names {} devices, and the limit is {}.", flag, named, kMaxWorkers);
  }
  check_trainers(constraints);
  check_samplers(constraints);
  check_shares_of_step(constraints);
  const bool trainers_on_cpu =
      !constraints.trainer_devices.empty() && !has_gpu(constraints.trainer_devices);
  if (constraints.device == DeviceChoice::kCpuOnly &&
      (has_gpu(constraints.trainer_devices) || has_gpu(constraints.sampler_devices))) {
    fail(Kind::kInvalid,
         "--device is cpu, and a GPU is named for a worker. Leave one of them out.");
  }
  if (constraints.device == DeviceChoice::kCuda && trainers_on_cpu)
    fail(Kind::kInvalid, "--device is cuda, and --trainer-devices is cpu. Leave one of them out.");
}

}  // namespace millrace
