#pragma once

#include <CLI/CLI.hpp>

#include "importers/options.h"

namespace millrace {

/// What `dataset import` or `dataset convert` was asked to do. Converting uses only the source, the
/// destination, the feature type, the fill and the memory limit.
struct ImportRequest {
  importers::ImportOptions options;
  bool json = false;
};

// The titles of import's groups of flags, by which a schema's entries take them as keys.
constexpr const char* kEdgeFlags = "Edges";
constexpr const char* kIdFlags = "Ids";
constexpr const char* kTimeFlags = "Times";
constexpr const char* kFeatureFlags = "Features";
constexpr const char* kLabelFlags = "Labels";
constexpr const char* kSplitFlags = "Splits";
constexpr const char* kTextFlags = "Text, if it cannot be told from the files";

/// Ends each item of a list that a schema gives, so that an item may have commas in it.
constexpr char kItemEnd = '\0';

/// These add the flags to `command`, which writes into `request` as it parses.
void add_import_flags(CLI::App& command, ImportRequest& request);

/// Those of them that say how to read a list of nodes or of pairs, as `options.edge_text`, the
/// columns and their times.
void add_list_flags(CLI::App& command, importers::ImportOptions& options);
void add_convert_flags(CLI::App& command, ImportRequest& request);

/// Drafting uses the source, the memory limit, and the destination as a file that may be absent.
void add_schema_flags(CLI::App& command, importers::ImportOptions& options);

}  // namespace millrace
