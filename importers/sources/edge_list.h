#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// The edges of a table whose format puts source, target and any weight first, in that order.
/// Flags may choose other columns.
EdgeSource ordered_edges(TablePtr table, const ImportOptions& options, Report& report);

/// The edges of any table. Its columns are chosen by flags, by their names or, where there is no
/// doubt, by their order. SNAP's and KONECT's comments are heeded.
EdgeSource listed_edges(TablePtr table, const ImportOptions& options, Report& report);

}  // namespace millrace::importers
