#pragma once

#include <optional>
#include <string>
#include <vector>

#include "artifacts/model_card.h"
#include "engine/features/encoding.h"

namespace millrace {

/// What a job's model reads of its dataset, and what it takes from an --init-from model.
struct JobInputs {
  /// As from `stored_shape`, with the widths of the inputs that the job makes.
  DatasetShape shape;
  std::vector<Encoding> encodings;  ///< By table.
  /// Tells apart the tables that jobs make of one dataset. Empty for feat.bin as it is.
  std::string form = {};
  bool random_features = false;
  bool can_be_mapped = false;
  std::size_t inherited_layers = 0;
  /// What holds out a link job's edges: its own seed, or that of its first model.
  std::uint64_t split_seed = 0;
  /// For a job on nodes: the split of the edges that an earlier model in its line trained under.
  std::string earlier_edge_split = {};
  std::vector<std::string> warnings = {};
};

/// Fits the encoders, or takes those of the `initial` model. It is quick at any size. Refuses a
/// first model of another architecture, or one whose columns the dataset lacks.
JobInputs plan_inputs(const JobConfig& config, const Dataset& dataset,
                      const std::optional<SavedCard>& initial = {});

}  // namespace millrace
