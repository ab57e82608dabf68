#pragma once

#include <string>
#include <vector>

#include "importers/writers/labels.h"

// A multi-label task's one column that names each node's labels.
namespace millrace::importers {

/// Also from a list, tuple, set or array as Python prints it. A missing one is empty.
std::vector<std::string> tags_in(const Cell& cell, const ImportOptions& options);

/// Whether the column has text, or numbers the labels in a row for each label of a node.
bool holds_tags(const TargetTable& source, const Numbering& numbering,
                const ImportOptions& options);

/// A node has the labels of all its rows. One that only `tested` examples have is left out.
Labels write_tags(const TargetTable& source, const Numbering& numbering, const TestExamples& tested,
                  const ImportOptions& options, const Path& folder, Report& report);

}  // namespace millrace::importers
