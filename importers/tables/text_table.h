#pragma once

#include "importers/io/input.h"
#include "importers/options.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// A table in text files, which share the first one's layout. Comments, empty rows and repeats of
/// the header are passed over. Any other row of the wrong width is refused with its line.
TablePtr open_text_table(const Input& input, const TextOptions& options);

}  // namespace millrace::importers
