#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/schema.h"
#include "importers/work.h"

namespace millrace::importers {

/// Makes a dataset of the user's files. It depends on their content and on the options, and not on
/// the order of their rows, the memory or the threads. The destination ends up holding a whole
/// dataset, or as it was.
Report import_dataset(const ImportOptions& options, const Work& work);

/// The same for a typed dataset. Of `options` it takes only the source and the destination. The
/// rows of a table of edges keep their file's order.
Report import_schema(const SchemaEntries& entries, const ImportOptions& options, const Work& work);

}  // namespace millrace::importers
