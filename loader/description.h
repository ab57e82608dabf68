#pragma once

#include "loader/loaded_data.h"

namespace millrace {

/// What Python needs to make a request: the tables, the relations and the targets.
StoredJson describe_schema(const Dataset& dataset);

/// What it then needs to know of the batches.
StoredJson describe_loaded(const LoadedData& data);

}  // namespace millrace
