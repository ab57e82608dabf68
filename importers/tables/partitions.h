#pragma once

#include "importers/io/input.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// The table with a further column for each key in its parts' folders, which Hive and Spark name
/// KEY=VALUE. Refuses parts that have different keys.
TablePtr with_partitions(TablePtr table, const Input& input);

}  // namespace millrace::importers
