#pragma once

#include "importers/options.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// The edges of a table whose format puts source, target and any weight first, in that order.
/// Flags may choose other columns.
EdgeSource ordered_edges(TablePtr table, const ImportOptions& options, Report& report);

/// The edges of any table. Its columns are chosen by flags, by their names or, where there is no
/// doubt, by their order. SNAP's and KONECT's comments are heeded.
EdgeSource listed_edges(TablePtr table, const ImportOptions& options, Report& report);

/// Refuses a first row of 0, 1 and so on, which may be the header that pandas gives unnamed
/// columns.
void refuse_doubtful_start(const EdgeSource& edges);

/// Refuses a first row that may give the numbers of nodes and edges, once `rows` have been read.
void refuse_line_of_counts(const EdgeSource& edges, std::uint64_t rows);

/// Refuses a row whose `column`, which is `edges.direction`, disagrees with the first row's.
void require_one_direction(const EdgeSource& edges, const Rows& rows, std::size_t column);

}  // namespace millrace::importers
