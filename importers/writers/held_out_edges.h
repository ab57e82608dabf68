#pragma once

#include <array>

#include "importers/nodes/node_ids.h"
#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Writes the links of --valid-edges and --test-edges into a graph's folder, and returns their
/// numbers. The files are read as `edges` was. A link with an id that no node has is left out, with
/// a warning, and a file that has only such links is refused.
std::array<std::uint64_t, 2> write_held_out_edges(const EdgeSource& edges, const NodeIds& sources,
                                                  const NodeIds& targets,
                                                  const ImportOptions& options, const Path& folder,
                                                  const Work& work, Report& report);

}  // namespace millrace::importers
