#pragma once

#include <vector>

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// A table that lists a split's nodes in `column` or, if that holds only 0 and 1 or true and false,
/// is a mask with a row for each node.
SplitRule listed_split(const TablePtr& table, std::size_t column, Split split, bool ids_are_rows);

/// Likewise for an array. Of a matrix of several splits it takes the one that --split-name numbers.
SplitRule array_split(const Array& array, Split split, bool ids_are_rows,
                      const ImportOptions& options, Report& report);

/// The splits that a node table gives: by name in one column, or as masks in columns named for
/// them.
std::vector<SplitRule> column_splits(const NodeTable& nodes, const std::string& split_column);

}  // namespace millrace::importers
