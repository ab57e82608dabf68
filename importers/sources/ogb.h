#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/typed_parts.h"

namespace millrace::importers {

/// The graph in an Open Graph Benchmark folder, in its CSV or its .npz layout. Returns nothing if
/// the folder is not one. Refuses one of many graphs.
std::optional<Parts> open_ogb(const Path& folder, const ImportOptions& options, Report& report);

/// MAG240M's papers and their citations. Returns nothing if the folder is not MAG240M's.
std::optional<Parts> open_mag240m(const Path& folder, const ImportOptions& options, Report& report);

/// The same two for a graph of several types, as ogbn-mag is. Flags of nodes are about the type
/// that has the labels.
std::optional<TypedParts> open_typed_ogb(const Path& folder, const ImportOptions& options,
                                         Report& report);

/// Returns nothing for a folder that has only the papers.
std::optional<TypedParts> open_whole_mag240m(const Path& folder, const ImportOptions& options,
                                             const Work& work, Report& report);

}  // namespace millrace::importers
