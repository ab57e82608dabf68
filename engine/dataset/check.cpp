#include "engine/dataset/check.h"

#include <algorithm>

#include "base/error.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/weights.h"
#include "engine/features/load.h"
#include "engine/features/ranking.h"

namespace millrace {

Findings check_dataset(const Dataset& dataset, const std::stop_token& stop) {
  Findings findings{.errors = {}, .warnings = dataset.warnings};
  const auto passes = [&](const auto& check) {
    try {
      check();
      return true;
    } catch (const Error& error) {
      if (error.kind() != Kind::kInvalid) throw;
      findings.errors.emplace_back(error.what());
      return false;
    }
  };

  const DatasetShape& shape = dataset.shape;
  passes([&] {
    std::vector<EdgeOffset> offsets(shape.nodes + 1);
    load_offsets(dataset, offsets, stop);
  });
  passes([&] { load_neighbors(dataset, {}, stop); });
  passes([&] {
    if (!dataset.features) return;
    load_features(*dataset.features, shape.feature_dim, shape.feature_type, shape.feature_type, {},
                  stop);
  });
  std::vector<Label> labels(shape.nodes);
  if (!passes([&] { load_labels(dataset, labels, stop); })) std::ranges::fill(labels, 0);
  passes([&] {
    std::vector<NodeId> seeds(shape.seeds());
    const LoadedSplits splits = load_splits(dataset, labels, seeds, stop);
    findings.warnings.insert(findings.warnings.end(), splits.warnings.begin(),
                             splits.warnings.end());
  });
  passes([&] {
    if (!dataset.weights.empty()) require_weights(dataset);
  });
  passes([&] { check_rankings(dataset.folder, shape.nodes, stop); });
  return findings;
}

}  // namespace millrace
