#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/folder.h"
#include "importers/sources/typed_parts.h"

namespace millrace::importers {

/// The edges in a file of any format, and whatever else it holds.
Parts open_graph(const Input& input, const ImportOptions& options, Report& report);

/// The source, if it is a folder whose layout has several types.
std::optional<TypedParts> open_typed_layout(const ImportOptions& options, const Work& work,
                                            Report& report);

struct Source {
  Inputs inputs;  ///< Those that flags name, and those of a folder.
  Parts parts;    ///< The edges, and whatever comes with them.
};

/// Tells what any other source is, from its content and layout.
Source open_source(const ImportOptions& options, Report& report);

/// Every part of a plain dataset.
Parts find_parts(Source source, const ImportOptions& options, Report& report);

}  // namespace millrace::importers
