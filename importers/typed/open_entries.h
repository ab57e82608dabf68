#pragma once

#include "importers/schema.h"
#include "importers/sources/typed_parts.h"

namespace millrace::importers {

/// Opens the entries' files, and gives each column its purpose.
TypedParts open_entries(const SchemaEntries& entries);

}  // namespace millrace::importers
