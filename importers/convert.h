#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/work.h"

namespace millrace::importers {

/// Copies a dataset with its features as `type`, a piece at a time, and `fill` in place of any NaN.
/// The destination ends up holding a whole dataset, or as it was.
Report convert_dataset(const Path& folder, const Destination& out, FeatureType type,
                       std::optional<float> fill, const Work& work);

}  // namespace millrace::importers
