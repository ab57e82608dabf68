#pragma once

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// A square matrix in coordinate format. Entry (i, j) is an edge from i to j, and ids count from 1.
Parts open_matrix_market(const Input& input, const ImportOptions& options, Report& report);

}  // namespace millrace::importers
