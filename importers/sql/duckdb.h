#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "importers/work.h"

namespace millrace::importers {

/// Has the `duckdb` program run one SELECT, and save its rows as the Parquet file `out`. It reaches
/// no file outside that file's folder, where it also spills, and runs on one thread so that sums
/// come out the same each time. Returns DuckDB's message if it fails.
std::optional<std::string> run_select(const std::string& select, const Path& out, const Work& work);

}  // namespace millrace::importers
