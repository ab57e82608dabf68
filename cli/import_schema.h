#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "importers/schema.h"

namespace millrace {

/// By its name, which ends in .yaml or .yml.
bool is_schema_file(const Path& source);

/// The entries of the schema that is `given.source`. `command` has parsed `given`, and is refused
/// if it has a flag that belongs in an entry.
importers::SchemaEntries read_schema(const CLI::App& command,
                                     const importers::ImportOptions& given);

/// A message with the flags in it turned into a schema's keys: "Set header: yes" for "Pass --header
/// yes".
std::string in_keys(const CLI::App& command, const std::string& message);

}  // namespace millrace
