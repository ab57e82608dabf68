#pragma once

#include "importers/nodes/numbering.h"
#include "importers/sources/typed_parts.h"
#include "importers/times/dataset_times.h"

namespace millrace::importers {

/// Where a relation's arrays go.
struct RelationFolders {
  Path forward;
  std::optional<Path> reverse;
  std::optional<Path> table;  ///< For the two ends of each row, and any time.
};

/// An edge between two types has a direction, whatever its source says.
bool is_undirected(const RelationPart& relation);

struct WrittenRelation {
  std::uint64_t edges = 0;  ///< In it, and as many in its reverse.
  TimeRange times;          ///< Empty for a reference.
};

/// Writes the folders of a relation and of its reverse. The relation's report counts its rows.
/// `times` is set if the dataset has any.
WrittenRelation write_relation(RelationPart& relation, Numbering& sources, Numbering& targets,
                               const std::optional<EdgeTimes>& times,
                               const RelationFolders& folders, const Work& work);

}  // namespace millrace::importers
