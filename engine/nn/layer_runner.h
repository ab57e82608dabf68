#pragma once

#include <memory>
#include <span>

#include "engine/nn/learner_config.h"

namespace millrace {

/// Applies one layer of a saved model to batches of one block, whose sources are the rows of a
/// table: the features, or what the layer before gave. No libtorch type shows here.
class LayerRunner {
 public:
  /// The config's shape is `layer_wise`, its bounds hold for every layer, and `data` has that
  /// table.
  LayerRunner(const LearnerConfig& config, const LearnerData& data, const SafetensorsFile& weights,
              std::size_t layer);
  ~LayerRunner();

  /// Returns a row for each of the batch's seeds, in the host's memory, until the next call.
  std::span<const float> run(const Batch& batch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace
