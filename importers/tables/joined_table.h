#pragma once

#include "importers/tables/table.h"

namespace millrace::importers {

/// `table` with one more column, which has the numbers in the first column of `other`. The first
/// scan reads those into memory. A scan refuses two tables that differ in their number of rows.
TablePtr with_numbers(TablePtr table, TablePtr other);

}  // namespace millrace::importers
