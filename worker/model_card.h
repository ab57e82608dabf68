#pragma once

#include <optional>
#include <string>

#include "engine/dataset/manifest.h"
#include "engine/nn/safetensors.h"
#include "worker/job_config.h"

namespace millrace {

constexpr const char* kModelFile = "model.safetensors";

/// The limit on the walks from a node times their length.
constexpr std::int64_t kMostVisits = 4096;

// The metadata in a model.safetensors. docs/models.md has its keys.

Metadata model_card(const JobConfig& config, const DatasetShape& shape, const Objective& objective,
                    const DatasetTerms& terms);

/// A model's metadata as they were stored, and what messages call it.
struct SavedCard {
  Metadata metadata;
  std::string name;
};

inline SavedCard card_of(const SafetensorsFile& saved) {
  return {saved.metadata(), saved.file().path()};
}

/// What a file's metadata say.
struct ModelCard {
  JobConfig config;  ///< Its architecture, its sampler and its type of features.
  Objective objective;
  std::vector<std::string> class_names;  ///< One for each output. Their numbers, if it has none.
};

/// Refuses metadata that are not Millrace's, are a later release's, or are damaged.
ModelCard read_model_card(const SavedCard& saved);

/// Refuses a dataset whose features are not, by their number or their names, those of the model.
void check_same_features(const SavedCard& saved, const Path& folder, const DatasetShape& shape,
                         const DatasetTerms& terms);

/// Reasons to doubt what the model predicts for this dataset.
std::vector<std::string> doubts_about(const SavedCard& saved, const Path& folder,
                                      const DatasetTerms& terms);

/// The model file that a flag names, directly or by its run's folder.
Path model_file(const Path& given);

/// How much of a saved model a job can start from.
struct Inheritance {
  std::size_t layers = 0;
  std::optional<std::string> warning = {};
};

/// All its layers, or all but the last if that predicts something else. Refuses a model of another
/// architecture, or for other features.
Inheritance inheritance(const SavedCard& saved, const JobConfig& config, const DatasetShape& shape,
                        const DatasetTerms& terms);

}  // namespace millrace
