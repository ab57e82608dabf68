#pragma once

#include <cstdint>
#include <optional>

#include "base/file.h"
#include "engine/dataset/shape.h"
#include "engine/nn/model_shape.h"
#include "engine/sampling/batch.h"

namespace millrace {

enum class FeatureStore : std::uint8_t { kAuto, kMemory, kMapped };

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

  // These change only its rounding.
  int trainers = 1;
  int threads = 1;

  // These change nothing in it.
  int samplers = 1;
  std::uint64_t queue_slots = 1;
  std::optional<std::uint64_t> slot_bytes;
  FeatureStore feature_store = FeatureStore::kAuto;
  std::optional<std::uint64_t> memory_limit;
};

inline ModelShape model_shape(const JobConfig& config, const DatasetShape& dataset) {
  return {.features = dataset.feature_dim,
          .hidden = config.hidden,
          .classes = dataset.classes,
          .layers = config.fanout.size()};
}

/// What the job's fanouts and graph allow a batch to hold.
inline BatchBounds natural_bounds(const JobConfig& config, const DatasetShape& dataset) {
  const std::uint64_t seeds = std::min(config.batch_size, std::ranges::max(dataset.splits));
  return bound_batch(seeds, config.fanout, dataset.nodes, dataset.edges);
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
    if (config.fanout[layer] == kAllNeighbors) bounds.layers[layer].edges = kSizeCeiling;
  }
  return bounds.within(slot_bytes(config, dataset));
}

}  // namespace millrace
