#pragma once

#include "importers/sources/typed_parts.h"

namespace millrace::importers {

/// Reads the parts into a typed dataset, and adds each one's decisions to `report`.
void write_typed(TypedParts typed, const Destination& out, const Work& work, Report& report);

}  // namespace millrace::importers
