#pragma once

#include <optional>
#include <string>

#include "engine/dataset/manifest.h"
#include "engine/nn/safetensors.h"
#include "worker/job_config.h"

namespace millrace {

// The metadata in a model.safetensors. docs/models.md has its keys.

Metadata model_card(const JobConfig& config, const DatasetShape& shape, const Objective& objective,
                    const DatasetTerms& terms);

/// The model file that --init-from names, directly or by its run's folder.
Path model_file(const Path& given);

/// How much of a saved model a job can start from.
struct Inheritance {
  std::size_t layers = 0;
  std::optional<std::string> warning = {};
};

/// All its layers, or all but the last if that predicts something else. Refuses a model of another
/// architecture, or for other features.
Inheritance inheritance(const SafetensorsFile& saved, const JobConfig& config,
                        const DatasetShape& shape, const DatasetTerms& terms);

}  // namespace millrace
