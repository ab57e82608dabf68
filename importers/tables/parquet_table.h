#pragma once

#include "importers/io/input.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// A table in Parquet files that have the same columns, in any order. It is read a page at a time.
/// A column may hold numbers, booleans, text, categories or lists of equally many numbers. One of
/// any other type is refused when it is asked for. The index that pandas keeps as a range is a
/// column too, unless it only counts the rows.
TablePtr open_parquet_table(const Input& input, std::uint64_t memory_limit);

}  // namespace millrace::importers
