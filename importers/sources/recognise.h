#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Tells what the source is, from its content and layout, and finds every part of the dataset in it
/// and in the files that flags name.
Parts find_parts(const ImportOptions& options, Report& report);

}  // namespace millrace::importers
