#pragma once

#include "engine/nn/layer_runner.h"
#include "engine/sampling/sampler.h"
#include "scoring/new_rows.h"

namespace millrace {

/// One worker's copy of the model. Without times, a known node's outputs are at hand, and a new
/// one's take one hop for each layer. With times, each node is sampled as training does.
class OutputMaker {
 public:
  OutputMaker(const HeldModel& model, const SafetensorsFile& weights);

  /// Takes new rows through the layers, where `outputs` needs that.
  void compute(std::span<const NewRows::Added> added);
  /// The last layer's row for each of the nodes, one after another.
  std::vector<float> outputs(std::uint32_t table, std::span<const NodeId> nodes, Time at);
  /// What the model's scorer gives each pair. Empty if it has none.
  std::vector<float> score_pairs(const ScorerGraph& graph, std::span<const Link> pairs, Time at);

 private:
  const HeldModel* model_;
  ScratchBuffer slot_;
  std::vector<std::unique_ptr<LayerRunner>> runners_;  ///< By layer. With times, one for all.
  /// By layer and table, where the layer computes that. With times, one for all.
  std::map<std::pair<std::size_t, std::uint32_t>, std::unique_ptr<Sampler>> samplers_;
};

}  // namespace millrace
