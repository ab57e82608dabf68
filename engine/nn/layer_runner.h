#pragma once

#include <memory>
#include <span>

#include "engine/nn/learner_config.h"

namespace millrace {

/// Applies one layer of a saved model for one table's nodes, to batches of one hop. Their sources
/// are the rows of tables: the features, or what the layer before gave. No libtorch type shows
/// here.
class LayerRunner {
 public:
  /// The config's shape is `layer_wise`, its bounds hold for every layer, and `data` has those
  /// tables.
  LayerRunner(const LearnerConfig& config, const LearnerData& data, const SafetensorsFile& weights,
              std::size_t layer, std::uint32_t table);
  ~LayerRunner();

  /// Returns a row for each of the batch's seeds, in the host's memory, until the next call.
  std::span<const float> run(const Batch& batch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace
