#include "plan/constraints.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "job/config.h"

namespace millrace {
namespace {

void check_trainers(const Wishes& wishes) {
  const std::vector<Device>& devices = wishes.trainer_devices;
  if (wishes.trainers && (has_gpu(devices) || devices.size() > 1) &&
      *wishes.trainers != std::ssize(devices)) {
    fail(Kind::kInvalid, "--trainers is {}, and --trainer-devices names {}. Give one for each.",
         *wishes.trainers, counted(devices.size(), "device"));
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

void check_samplers(const Wishes& wishes) {
  const auto named = static_cast<int>(wishes.sampler_devices.size());
  if (wishes.samplers && *wishes.samplers < named) {
    fail(Kind::kInvalid, "--samplers is {}, and --sampler-devices names {}.", *wishes.samplers,
         counted(named, "device"));
  }
  if (const int first = wishes.samplers.value_or(named);
      wishes.max_samplers && *wishes.max_samplers < first) {
    fail(Kind::kInvalid, "--max-samplers is {}, and the job starts with {}.", *wishes.max_samplers,
         counted(first, "sampler"));
  }
}

}  // namespace

void check_wishes(const Wishes& wishes) {
  check_trainers(wishes);
  check_samplers(wishes);
  const bool trainers_on_cpu = !wishes.trainer_devices.empty() && !has_gpu(wishes.trainer_devices);
  if (wishes.device == DeviceChoice::kCpuOnly &&
      (has_gpu(wishes.trainer_devices) || has_gpu(wishes.sampler_devices))) {
    fail(Kind::kInvalid,
         "--device is cpu, and a GPU is named for a worker. Leave one of them out.");
  }
  if (wishes.device == DeviceChoice::kCuda && trainers_on_cpu)
    fail(Kind::kInvalid, "--device is cuda, and --trainer-devices is cpu. Leave one of them out.");
}

}  // namespace millrace
