#pragma once

#include <memory>
#include <span>

#include "engine/nn/learner_config.h"

namespace millrace {

/// Applies parts of a saved model to batches. Each function's result is in the host's memory, until
/// the next call. No libtorch type shows here.
class LayerRunner {
 public:
  /// Takes the weights of the first `layers` layers, as Model::load does.
  LayerRunner(const LearnerConfig& config, const LearnerData& data, const SafetensorsFile& weights,
              std::size_t layers);
  ~LayerRunner();

  /// A row for each seed of a batch of one hop. The config's shape is `layer_wise`, its bounds hold
  /// for every layer, and the data's tables are the features, or what the layer before gave.
  std::span<const float> run_layer(const Batch& batch, std::size_t layer, std::uint32_t table);
  /// A row for each seed of a whole batch, from the first so many layers.
  std::span<const float> run_layers(const Batch& batch, std::size_t layers);
  /// What the scorer gives for each row of the batch's features of pairs.
  std::span<const float> score_pairs(const Batch& batch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace
