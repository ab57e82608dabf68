#pragma once

#include "importers/options.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// In an array, or named in one column.
constexpr std::uint64_t kMostTargets = 4096;

inline bool wants_targets(const ImportOptions& options) {
  return options.task->labels != LabelKind::kClass;
}

/// The columns that --label-column names, or without it the `usual` ones.
TargetTable table_targets(const NodeTable& nodes, const ImportOptions& options,
                          std::vector<std::size_t> usual);

/// Whether the column starts with cells such as "a|b", where "a" is also a cell by itself.
bool lists_labels(const Field& field);

/// An array with a value, or a row of them, for each node.
TargetTable array_targets(const Array& array);

}  // namespace millrace::importers
