#pragma once

#include <cstdint>
#include <span>

#include "importers/nodes/numbering.h"

namespace millrace::importers {

/// The edges of one relation.
struct EdgeFeed {
  std::uint64_t sources = 0;  ///< The numbers of nodes at each end.
  std::uint64_t targets = 0;
  bool one_type = true;
  std::uint64_t expected = 0;  ///< Roughly how many there are.
  bool weighted = false;
  bool undirected = false;
  bool has_rows = false;   ///< Each edge's row goes to edge_rows.bin, and none is a duplicate.
  bool has_times = false;  ///< The edges' own. Only --drop-duplicates then merges any.
  std::span<const Time> source_times = {};  ///< Otherwise those of the nodes, if they have any.
  std::function<void(const EdgeVisit&)> for_each;
};

/// Writes the edges as CSC, each row in the order of any times and then of the sources, and returns
/// their number. Times go to edge_times.bin. Weights go to
/// edge_weight.bin and, as GNNLab wants them, to prob_prefix_table.bin. Of duplicates that are
/// dropped, the one with the largest weight stays. Holds 4 bytes a node beside `work.memory`.
std::uint64_t write_csc(const EdgeFeed& feed, const ImportOptions& options, const Path& folder,
                        const Work& work, Report& report);

/// The same for a plain graph, whose edges it also surveys and reports on.
std::uint64_t write_graph(Numbering& numbering, const EdgeSource& source,
                          const ImportOptions& options, const Path& folder, const Work& work,
                          Report& report);

/// Writes indptr.bin or, if the rows hold 2^32 edges or more, indptr64.bin.
void write_offsets(std::span<const std::uint32_t> degrees, const Path& folder);

bool is_undirected(const EdgeSource& source, const ImportOptions& options);

}  // namespace millrace::importers
