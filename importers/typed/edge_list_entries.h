#pragma once

#include <optional>

#include "importers/schema.h"
#include "importers/sources/recognise.h"

namespace millrace::importers {

/// The schema of one edge list, if flags or its header give it two types, features, times or labels
/// in SQL. Where the header names two kinds of thing, it reads the edges to see whether their ids
/// agree.
std::optional<SchemaEntries> edge_list_entries(const Source& source, const ImportOptions& options,
                                               const Work& work, Report& report);

}  // namespace millrace::importers
