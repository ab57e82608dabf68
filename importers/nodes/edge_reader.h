#pragma once

#include <functional>
#include <span>

#include "engine/graph/graph.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Some edges, between nodes.
struct Edges {
  int thread = 0;
  std::span<const NodeId> src;
  std::span<const NodeId> dst;
  std::span<const float> weights = {};  ///< Empty if the source has none.
  std::uint64_t first_row = 0;          ///< In their file, if they come straight from it.
  std::span<const Time> times = {};     ///< Empty unless they have their own.
};

using EdgeVisit = std::function<void(const Edges&)>;

/// Gives the numbers of the ids in a column, which is 0 for the sources and 1 for the targets.
using Translate = std::function<void(const Rows&, std::size_t column, std::span<NodeId>)>;

/// Visits the edges on several threads, and sets the report's count of them. A block is its edges'
/// sources, then their targets, and then any weights.
void read_edges(const EdgeSource& edges, const Translate& translate, const Work& work,
                Report& report,
                const std::function<void(const Rows&, std::span<std::uint32_t> block)>& visit);

Edges edges_of(int thread, std::span<const std::uint32_t> block, bool weighted);

/// Once they have been read, refuses another number of edges than their source states.
void check_edge_count(const EdgeSource& edges, const ImportOptions& options, Report& report);

}  // namespace millrace::importers
