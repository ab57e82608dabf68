#pragma once

#include <optional>
#include <string>

#include "artifacts/checkpoint.h"
#include "job/config.h"

namespace millrace {

/// The options that change the weights and differ from their defaults, but for the `stated` ones.
Settings unusual_settings(const JobConfig& config);

// Whether a checkpoint belongs to a job. A refusal is Error{Kind::kInvalid}.

/// A checkpoint of no steps, which says what job this is.
Checkpoint first_checkpoint(const JobConfig& config, const DatasetShape& dataset,
                            const Fingerprint& fingerprint);

/// Refuses options that give another model, or end before the checkpoint. It needs only the
/// dataset's sizes.
void check_same_model(const CheckpointFile& file, const JobConfig& config,
                      const DatasetShape& dataset);

/// Also refuses other data. Returns a warning if the
/// weights can agree with an unbroken run's only to rounding.
std::optional<std::string> check_resumable(const CheckpointFile& file, const JobConfig& config,
                                           const DatasetShape& dataset,
                                           const Fingerprint& fingerprint);

}  // namespace millrace
