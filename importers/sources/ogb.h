#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// The graph in an Open Graph Benchmark folder, in its CSV or its .npz layout. Returns nothing if
/// the folder is not one. Refuses one of many graphs, or of several types of node.
std::optional<Parts> open_ogb(const Path& folder, const ImportOptions& options, Report& report);

/// MAG240M's papers and their citations. Returns nothing if the folder is not MAG240M's.
std::optional<Parts> open_mag240m(const Path& folder, const ImportOptions& options, Report& report);

}  // namespace millrace::importers
