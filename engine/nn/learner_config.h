#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "engine/features/row_table.h"
#include "engine/nn/model_shape.h"
#include "engine/nn/safetensors.h"
#include "engine/sampling/batch.h"
#include "engine/tasks/classification.h"

namespace millrace {

/// Returns once `done` is true, or throws because it never will be.
using Await = std::function<void(const std::function<bool()>& done)>;

struct LearnerConfig {
  ModelShape shape;
  BatchBounds bounds;
  double learning_rate = 0;
  double weight_decay = 0;
  double dropout = 0;
  std::uint64_t seed = 0;
  int threads = 1;

  double input_dropout = 0;
  std::optional<double> clip_norm = {};
  Objective objective = {&kClassification, shape.classes};
  Metadata metadata = {};  ///< For the model's file.

  bool on_gpu = false;  ///< The one that `select_gpu` chose.
  Precision precision = Precision::kF32;
  // The rest is for a GPU.
  std::uint64_t cache_rows = 0;
  Await await = {};  ///< How to wait for the GPU, whose work may be waiting for other trainers.
  Warn warn = {};
};

/// A learner's inputs, in the host's memory.
struct LearnerData {
  RowTable features;
  std::uint64_t nodes = 0;
  Labels labels = {};
  Path feature_file = {};  ///< For messages.
  // Memory for a GPU to pin: the features' table unless it is a file, and where batches will lie.
  std::span<std::byte> feature_memory = {};
  std::span<std::byte> batch_memory = {};
  bool features_mapped = false;
};

/// What came of one batch.
struct BatchScore {
  BatchKey key = {};
  std::uint64_t seeds = 0;  ///< Or true pairs.
  double loss = 0;          ///< Summed over those.
  std::uint64_t correct = 0;
  std::uint64_t cache_hits = 0;
  std::uint64_t cache_misses = 0;  ///< Both are 0 on a CPU without a cache.
  std::uint64_t moved_bytes = 0;   ///< Fetched from the tier below the cache.
  double gather_seconds = 0;
  double forward_seconds = 0;
  double backward_seconds = 0;
  std::vector<Outcome> outcomes = {};  ///< Of a batch that was evaluated.
};

}  // namespace millrace
