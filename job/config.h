#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "engine/dataset/shape.h"
#include "engine/dataset/shares.h"
#include "engine/features/ranking.h"
#include "engine/gpu/device.h"
#include "engine/nn/model_shape.h"
#include "engine/sampling/batch.h"
#include "engine/tasks/metrics.h"

namespace millrace {

enum class FeatureStore : std::uint8_t { kAuto, kMemory, kMapped };

/// How the learning rate falls to 0 over the steps that follow the warm-up, if it does.
enum class RateSchedule : std::uint8_t { kConstant, kCosine, kLinear };
constexpr std::array<std::string_view, 3> kRateScheduleNames{"constant", "cosine", "linear"};

/// A run keeps the rules that it began under, so that it resumes to the same weights and its model
/// predicts the same. This is also the format version of its checkpoints and of its model.
/// docs/recovery.md lists what differs in revision 1.
constexpr int kRevision = 2;

/// A job's options, checked, with every default filled in.
struct JobConfig {
  Path dataset;
  Path out_dir;

  // These decide the model.
  int revision = kRevision;
  Fanout fanout;
  std::uint64_t batch_size = 1;
  std::uint64_t hidden = 1;
  std::uint64_t epochs = 1;
  std::optional<std::uint64_t> max_steps;
  double learning_rate = 0;
  double dropout = 0;
  double weight_decay = 0;
  std::uint64_t seed = 0;
  bool evaluate = true;
  std::uint64_t batches_per_step = 1;
  std::optional<FeatureType> feature_type;  ///< The file's, if absent.

  const ModelType* model = &kSage;
  Reduce reduce = Reduce::kMean;
  std::uint64_t heads = 1;
  bool residual = false;
  bool layer_norm = false;
  double input_dropout = 0;
  Path init_from;
  bool degree_input = false;
  bool scales = true;  ///< An imported dataset's numbers, where they need it.

  const SamplerType* method = &kUniform;
  Walks walks;
  Fanout eval_fanout;

  const Task* task = nullptr;  ///< That of the dataset's labels, if null.
  std::uint64_t negatives = 1;
  Shares edge_split{0.85, 0.05, 0.1};
  std::vector<float> class_weights;
  bool balance_classes = false;
  std::optional<double> downsample;  ///< The share of the commonest class that an epoch takes.

  RateSchedule rate_schedule = RateSchedule::kConstant;
  std::uint64_t warmup_steps = 0;
  std::optional<double> clip_norm;
  std::uint64_t eval_every = 1;
  std::optional<std::uint64_t> patience;
  std::optional<Metric> select_metric;
  std::optional<std::string> positive;  ///< The rarer class, if absent.

  // These change only its rounding.
  int hosts = 1;
  int trainers = 1;  ///< On each host, as are all the workers below.
  int threads = 1;
  Precision precision = Precision::kF32;
  std::vector<Device> trainer_devices;  ///< One for each trainer, or none for the CPU.

  // These change nothing in it.
  std::string choices;  ///< Those above that were chosen for it, for its checkpoints to keep.
  bool timing_only = false;
  int samplers = 1;
  std::vector<Device> sampler_devices;  ///< Likewise.
  bool provisional = false;  ///< The workers above are a first guess, until they have been timed.
  std::uint64_t queue_slots = 1;
  std::optional<std::uint64_t> slot_bytes;
  FeatureStore feature_store = FeatureStore::kAuto;
  std::optional<std::uint64_t> memory_limit;
  std::optional<std::string> cache_policy;
  std::optional<double> cache_share;  ///< Of the rows, from 0 to 1. Automatic, if absent.
  std::uint64_t presample_epochs = 1;
  int host = 0;  ///< Which of them this is.
  std::optional<std::uint64_t> checkpoint_steps;
  std::optional<double> checkpoint_seconds;  ///< With neither, checkpoints are paced by their cost.
  std::uint64_t keep_checkpoints = 0;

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

inline std::string cache_policy(const JobConfig& config) {
  return config.cache_policy.value_or(std::string(kDefaultCachePolicy));
}

}  // namespace millrace
