#pragma once

#include <optional>

#include "artifacts/model_card.h"
#include "engine/dataset/dataset.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// The options to add to a checked spec, by the rules of docs/defaults.md. They depend on the spec,
/// the dataset and any --init-from model, and on nothing about the host. There are none for a job
/// that has its choices already, or that began under revision 1.
v1::JobSpec choose_defaults(const v1::JobSpec& given, const Dataset& dataset,
                            const std::optional<SavedCard>& initial);

}  // namespace millrace
