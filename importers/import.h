#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/work.h"

namespace millrace::importers {

/// Makes a dataset of the user's files. It depends on their content and on the options, and not on
/// the order of their rows, the memory or the threads. The destination ends up holding a whole
/// dataset, or as it was.
Report import_dataset(const ImportOptions& options, const Work& work);

}  // namespace millrace::importers
