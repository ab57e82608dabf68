#pragma once

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// The edges in a file of any format, and whatever else it holds.
Parts open_graph(const Input& input, const ImportOptions& options, Report& report);

/// Tells what the source is, from its content and layout, and finds every part of the dataset in it
/// and in the files that flags name.
Parts find_parts(const ImportOptions& options, Report& report);

}  // namespace millrace::importers
