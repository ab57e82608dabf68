#pragma once

#include <string_view>

#include "base/file.h"

// Formats that import does not read. Each is refused by its name, with the way round it.

namespace millrace::importers {

/// The way round a pickle, for messages.
constexpr std::string_view kUnpickle =
    "Millrace does not open pickles, since they can run code. Load it in Python and save plain "
    "arrays, as in numpy.savez(\"graph.npz\", edge_index=..., x=..., y=...).";

/// "FILE is " and then `what`.
[[noreturn]] void refuse_as(const Path& file, std::string_view what);

/// By the file's first bytes.
void refuse_foreign(const Path& file, std::string_view head);

/// Refuses a ZIP archive that is no .npz.
void require_arrays(const Path& archive);

/// Refuses a folder of Delta Lake, Iceberg and the like. Such a table keeps the files of rows that
/// were deleted or replaced, and only its log tells which are current.
void refuse_lake(const Path& folder);

}  // namespace millrace::importers
