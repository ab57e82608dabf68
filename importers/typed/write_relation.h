#pragma once

#include "importers/nodes/numbering.h"
#include "importers/sources/typed_parts.h"

namespace millrace::importers {

/// Where a relation's arrays go.
struct RelationFolders {
  Path forward;
  std::optional<Path> reverse;
  std::optional<Path> table;  ///< For the two ends of each row.
};

/// An edge between two types has a direction, whatever its source says.
bool is_undirected(const RelationPart& relation);

/// Writes the folders of a relation and of its reverse, and returns the edges in each. The
/// relation's report counts its rows.
std::uint64_t write_relation(RelationPart& relation, Numbering& sources, Numbering& targets,
                             const RelationFolders& folders, const Work& work);

}  // namespace millrace::importers
