#pragma once

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Whether it is a .mtx file that has lost its banner, and starts with a square matrix's sizes.
bool is_bare_matrix(const Input& input);

/// A square matrix in coordinate format. Entry (i, j) is an edge from i to j, and ids count from 1.
Parts open_matrix_market(const Input& input, const ImportOptions& options, Report& report);

}  // namespace millrace::importers
