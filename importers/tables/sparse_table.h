#pragma once

#include "importers/tables/table.h"

namespace millrace::importers {

/// A sparse matrix as a table of one column of lists, with its zeros. `entries` has a row, a column
/// and a value each.
TablePtr dense_table(TablePtr entries, std::uint64_t rows, std::uint64_t width);

}  // namespace millrace::importers
