#pragma once

#include <CLI/CLI.hpp>
#include <span>

#include "base/file.h"

namespace millrace {

/// Whether the name is that of a YAML or JSON file.
bool is_job_file(const Path& path);

/// Sets each of `options` that the file has a key for and the command line has not set. A key is a
/// flag's name or JobSpec's, in any letter case and with or without "_" or "-" between its words.
void apply_job_file(const Path& path, std::span<CLI::Option* const> options);

}  // namespace millrace
