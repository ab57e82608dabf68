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
#include "engine/task/measures.h"

namespace millrace {

enum class FeatureStore : std::uint8_t { kAuto, kMemory, kMapped };

/// How the learning rate falls to 0 over the steps that follow the warm-up, if it does.
enum class RateSchedule : std::uint8_t { kConstant, kCosine, kLinear };
constexpr std::array<std::string_view, 3> kRateScheduleNames{"constant", "cosine", "linear"};

/// A job's options, checked, with every default filled in.
struct JobConfig {
  Path dataset;
  Path out_dir;

  // These decide the model.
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

  ModelKind model = ModelKind::kSage;
  Reduce reduce = Reduce::kMean;
  std::uint64_t heads = 1;
  bool residual = false;
  bool layer_norm = false;
  double input_dropout = 0;
  Path init_from;

  Method method = Method::kUniform;
  Walks walks;
  Fanout eval_fanout;

  std::optional<Task> task;  ///< That of the dataset's labels, if absent.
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
  std::optional<Measure> select_metric;

  // These change only its rounding.
  int hosts = 1;
  int trainers = 1;  ///< On each host, as are all the workers below.
  int threads = 1;
  Precision precision = Precision::kF32;
  std::vector<Device> trainer_devices;  ///< One for each trainer, or none for the CPU.

  // These change nothing in it.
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

/// The job's view of a table of the dataset's type, without its cache.
inline RowTable feature_table(const JobConfig& config, const DatasetShape& dataset,
                              std::span<const std::byte> bytes) {
  return {bytes.data(), dataset.feature_dim, dataset.feature_type,
          config.feature_type.value_or(dataset.feature_type)};
}

/// The most that a row takes in a cache, however the table is stored.
inline std::uint64_t cached_row_bytes(const JobConfig& config, const DatasetShape& dataset) {
  return dataset.feature_dim * size_of(config.feature_type.value_or(dataset.feature_type));
}

/// The advice for a job whose batches take too much. `others` goes on from "--batch-size,
/// --fanout".
inline std::string smaller_batches(const JobConfig& config, const std::string& others) {
  if (std::ranges::count(config.fanout, kAllNeighbors) > 0)
    return "lower --slot-bytes, or give --fanout a limit in place of -1";
  if (std::ranges::count(config.eval_fanout, kAllNeighbors) > 0)
    return "lower --slot-bytes, or give --eval-fanout a limit in place of -1";
  return others.empty() ? "lower --batch-size or --fanout"
                        : "lower --batch-size, --fanout" + others;
}

inline ModelShape model_shape(const JobConfig& config, const DatasetShape& dataset) {
  return {.features = dataset.feature_dim,
          .hidden = config.hidden,
          .classes = dataset.classes,
          .layers = config.fanout.size(),
          .kind = config.model,
          .reduce = config.reduce,
          .heads = config.heads,
          .residual = config.residual,
          .layer_norm = config.layer_norm};
}

inline Sampling sampling_of(const JobConfig& config) {
  return suited_to(model_shape(config, {}), {.fanout = config.fanout,
                                             .seed = config.seed,
                                             .method = config.method,
                                             .walks = config.walks,
                                             .eval_fanout = config.eval_fanout});
}

/// A stored dataset's shape as this job sees it, which is what every plan takes. For links, the
/// outputs are an embedding, and the splits count edges: a little more than they will have.
inline DatasetShape shape_for(const JobConfig& config, DatasetShape dataset) {
  if (config.task != Task::kLink) return dataset;
  dataset.task = Task::kLink;
  dataset.classes = config.hidden;
  for (const Split split : kSplits) {
    const double expected = config.edge_split.at(split) * static_cast<double>(dataset.edges);
    dataset.splits.at(split) =
        std::min(dataset.edges, static_cast<std::uint64_t>(expected + 10 * std::sqrt(expected)));
  }
  dataset.splits[kTrainSplit] = std::max<std::uint64_t>(1, dataset.edges);
  return dataset;
}

/// Whether every draw becomes an edge as it is, so that a sampler needs no room for them.
inline bool samples_plainly(const JobConfig& config, const DatasetShape& dataset) {
  return sampling_of(config).is_plain() && dataset.task != Task::kLink;
}

/// The bytes of the arrays that a sampler reads.
inline std::uint64_t graph_bytes(const JobConfig& config, const DatasetShape& dataset) {
  return (dataset.nodes + 1) * sizeof(EdgeOffset) + dataset.edges * sizeof(NodeId) +
         (needs_weights(config.method) ? dataset.edges * sizeof(std::uint32_t) : 0) +
         (config.model == ModelKind::kGcn ? dataset.nodes * sizeof(float) : 0);
}

/// What the job's fanouts and graph allow a batch to hold.
inline BatchBounds natural_bounds(const JobConfig& config, const DatasetShape& dataset) {
  std::uint64_t seeds = std::min(config.batch_size, std::ranges::max(dataset.splits));
  const std::uint64_t pairs = dataset.task == Task::kLink ? seeds * (1 + config.negatives) : 0;
  if (pairs > 0) seeds = std::min(2 * pairs, dataset.nodes);
  BatchBounds bounds = bound_batch(seeds, sampling_of(config), dataset.nodes, dataset.edges);
  bounds.pairs = pairs;
  return bounds;
}

inline std::uint64_t slot_bytes(const JobConfig& config, const DatasetShape& dataset) {
  return config.slot_bytes.value_or(
      std::min(natural_bounds(config, dataset).bytes(), kMaxBatchBytes));
}

/// Bounds that hold for every batch that fits a slot.
inline BatchBounds batch_bounds(const JobConfig& config, const DatasetShape& dataset) {
  BatchBounds bounds = natural_bounds(config, dataset);
  for (std::size_t layer = 0; layer < config.fanout.size(); ++layer) {
    // With all neighbours taken, repeated seeds can bring more edges than the graph has.
    const bool all = config.fanout[layer] == kAllNeighbors ||
                     (!config.eval_fanout.empty() && config.eval_fanout[layer] == kAllNeighbors);
    if (all) bounds.layers[layer].edges = kSizeCeiling;
  }
  return bounds.within(slot_bytes(config, dataset));
}

}  // namespace millrace
