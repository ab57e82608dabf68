#pragma once

#include <span>

#include "importers/nodes/names.h"
#include "importers/report.h"

namespace millrace::importers {

/// Asks about two names that may be one node: those that differ only in letter case, and those
/// that differ in spaces or zeros where one is the edges' and the other only a table's. The edges'
/// are those numbered below `of_edges`.
void ask_about_similar_ids(std::span<const Names::Entry> names, std::uint64_t of_edges,
                           Report& report);

}  // namespace millrace::importers
