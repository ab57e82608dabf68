#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "engine/dataset/shape.h"
#include "engine/features/ranking.h"
#include "engine/gpu/device.h"
#include "engine/nn/model_shape.h"
#include "engine/sampling/batch.h"
#include "engine/tasks/tasks.h"

namespace millrace {

enum class FeatureStore : std::uint8_t { kAuto, kMemory, kMapped };

/// How the learning rate falls to 0 over the steps that follow the warm-up, if it does.
enum class RateSchedule : std::uint8_t { kConstant, kCosine, kLinear };
/// A run keeps the rules that it began under, so that it resumes to the same weights and its model
/// predicts the same. This is also the format version of its checkpoints and of its model.
/// docs/recovery.md lists what differs in revision 1.
constexpr int kRevision = 2;

enum class DeviceChoice : std::uint8_t { kAny, kCpuOnly, kCuda };
/// Which node types have learned embeddings.
enum class Embedded : std::uint8_t {
  kAll,
  kFeatureless,  ///< Those without features, of up to kMostDefaultEmbeddings nodes.
};
constexpr std::uint64_t kMostDefaultEmbeddings = 10'000'000;
/// Below it, the exponential of a low cosine is 0 in f32.
constexpr double kLeastTemperature = 0.025;

enum class Defaults : std::uint8_t { kAuto, kGnnLab };

constexpr int kMaxWorkers = 256;
constexpr std::int64_t kMaxEpochs = 1'000'000;
/// The limit on the walks from a node times their length.
constexpr std::int64_t kMostVisits = 4096;
/// Stands for a number that the user has left open, until the job is placed.
constexpr int kUnplaced = 0;

/// A job's options. The numbers of workers and their devices are those of each host.
struct JobConfig {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member.
#define MILLRACE_OPTION(type, key, initial, ...) type key = initial
#include "job/option_table.h"

  // The services set these.
  int revision = kRevision;
  std::string choices;       ///< The options that were chosen for it, for its checkpoints to keep.
  bool provisional = false;  ///< Its workers are a first guess, until they have been timed.
  int host = 0;              ///< Which of its hosts this is.
  bool without_graph = false;  ///< For a baseline: its samplers on the CPU find no neighbour.

  bool on_links() const { return task != nullptr && task->on_links(); }
};

/// Over all the hosts.
inline int all_trainers(const JobConfig& config) {
  return config.hosts * config.trainers;
}

inline Device device_of(const std::vector<Device>& devices, int rank) {
  return devices.empty() ? kCpu : devices.at(rank);
}

inline bool trains_on_gpu(const JobConfig& config) {
  return device_of(config.trainer_devices, 0).is_gpu();
}

inline const CachePolicy& cache_policy(const JobConfig& config) {
  return config.cache_policy ? *config.cache_policy : kCachePolicies.front();
}

}  // namespace millrace
