#pragma once

#include <cstdint>

#include "engine/dataset/shape.h"
#include "engine/tasks/link_score.h"
#include "job/config.h"

namespace millrace {

// What a job on links does besides learning pairs. `dataset` is from `shape_for`.

/// Beyond these, a trainer has no room for each target's row, or for its own copy of the links.
constexpr std::uint64_t kMostRankedValues = 1 << 29;
constexpr std::uint64_t kMostRankedEdges = 200'000'000;

/// Whether the job measures each source's suggestions among all the targets.
inline bool ranks_links(const JobConfig& config, const DatasetShape& dataset) {
  return config.on_links() && config.revision >= 2 && !config.no_eval &&
         dataset.nodes * config.hidden <= kMostRankedValues && dataset.edges <= kMostRankedEdges;
}

/// Whether it has a scorer that is blended with the cosine only after training.
inline bool scores_apart(const JobConfig& config) {
  return config.pair_features && config.loss == LinkLoss::kSoftmax;
}

/// Whether its samplers read the links without their directions.
inline bool samples_undirected(const JobConfig& config, const DatasetShape& dataset) {
  return config.on_links() && !dataset.typed.timing &&
         (scores_apart(config) || config.hard_negatives > 0 || config.loss == LinkLoss::kBpr);
}

/// Whether a refit needs a second graph, which has the held-out edges too.
inline bool refits_on_all_edges(const JobConfig& config, const DatasetShape& dataset) {
  return config.refit && config.on_links() && !dataset.typed.timing;
}

/// How a model scores pairs until validation has chosen.
inline LinkScore first_link_score(const JobConfig& config) {
  if (config.loss != LinkLoss::kSoftmax) return {};
  return {.product = static_cast<float>((config.pair_features ? 0.25 : 1) / config.temperature),
          .length_power = config.model->only_embeddings && !config.pair_features ? 0.2F : 0};
}

}  // namespace millrace
