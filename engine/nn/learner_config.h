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
#include "engine/nn/embeddings.h"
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
  /// For links whose training batches have other false pairs than evaluation's.
  std::optional<Objective> training_objective = {};
  /// If any, the first values of the model's last parameter, which is its outputs' bias.
  std::vector<float> prior = {};
  Metadata metadata = {};  ///< For the model's file.

  bool on_gpu = false;  ///< The one that `select_gpu` chose.
  Precision precision = Precision::kF32;
  // The rest is for a GPU.
  Await await = {};  ///< How to wait for the GPU, whose work may be waiting for other trainers.
  Warn warn = {};
};

/// One table's features, in the host's memory.
struct FeatureData {
  RowTable table;  ///< Of no width, if the model does not read it.
  std::uint64_t rows = 0;
  Path file = {};                    ///< For messages.
  std::span<std::byte> memory = {};  ///< For a GPU to pin. Empty if the table is a file.
  bool mapped = false;
  std::uint64_t gpu_cache_rows = 0;
};

/// A learner's inputs.
struct LearnerData {
  std::vector<FeatureData> features;
  Labels labels = {};
  std::span<std::byte> batch_memory = {};  ///< Where batches will lie, for a GPU to pin.
  /// A learner reads these, and adds to their gradient. Their owner updates them.
  Embeddings embeddings = {};
  RowGradients* row_gradients = nullptr;
  /// If set, a GPU may keep a mirror of `batch_memory`, as for Batch::is_mirrored. It calls this
  /// with the mirror's handle, and with nothing before it frees the mirror.
  std::function<void(const std::optional<std::array<std::byte, 64>>&)> offer_mirror = {};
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
