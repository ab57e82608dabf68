#pragma once

#include <array>
#include <cstdint>
#include <stop_token>

#include "base/file.h"
#include "engine/dataset/shape.h"

namespace millrace {

struct GraphRecipe {
  std::uint64_t nodes = 10'000;
  double degree = 20;  ///< The mean number of neighbours.
  std::uint64_t feature_dim = 64;
  std::uint64_t classes = 10;
  std::array<double, 3> split{0.2, 0.05, 0.1};  ///< The share of the nodes in each split.
  FeatureType feature_type = FeatureType::kF32;
  std::uint64_t seed = 0;
};

/// Writes a dataset that a GNN can learn and a model without the edges learns poorly: a node's own
/// features say little about its class, and most of its neighbours share that class. Degrees are
/// heavy-tailed. The files depend on the recipe alone, and are written in a stream.
///
/// `folder` must be absent or empty. It ends up holding a whole dataset, or as it was.
DatasetShape generate_dataset(const GraphRecipe& recipe, const Path& folder,
                              const std::stop_token& stop);

}  // namespace millrace
