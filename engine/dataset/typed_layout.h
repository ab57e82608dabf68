#pragma once

#include <string>

#include "base/file.h"
#include "engine/graph/schema.h"

namespace millrace {

// A typed dataset has a folder for each table, relation and target. Each holds its share of a plain
// dataset's files, with a meta.txt and a manifest.json of its own. docs/datasets.md lists them.

/// "nodes/0", or for the edges of relation 2, "edges/2".
Path table_folder(const Schema& schema, std::size_t table);
Path relation_folder(std::size_t relation);
Path target_folder(std::size_t target);

/// The manifest.json at the top of a typed dataset.
std::string typed_manifest(const Schema& schema);

/// The schema in such a text. Throws std::exception if it is damaged.
Schema parse_schema(const std::string& manifest);

}  // namespace millrace
