#pragma once

#include <vector>

#include "engine/dataset/parts.h"
#include "engine/features/encode.h"

// The inputs that a job makes from the graph: degrees, and for a node type without features, the
// mean of its neighbours'. Each list here has an entry for each table.
namespace millrace {

/// Gives each node type that has no inputs the mean along its largest relation from one that has,
/// which may itself be such a mean. No mean follows the links that a job predicts, since it would
/// hold each one's answer.
void add_neighbor_means(const Topology& topology, std::vector<Encoding>& encodings);

/// Adds a degree for each relation that leads to a type: to all types, or else only to those whose
/// columns give no input. A type that still has none gets a constant. With times there are no
/// degrees, which would count later edges.
void add_degrees(const Topology& topology, const TopologyParts& parts, bool to_all,
                 std::vector<Encoding>& encodings);

/// The tables, each after the one whose mean it takes. It is short of some if the encodings name a
/// relation that does not suit them.
std::vector<std::uint32_t> encoding_order(const Topology& topology,
                                          const std::vector<Encoding>& encodings);

/// What the encoders of `table` may read. `inputs` has the tables that come before it in that
/// order.
Neighborhoods neighborhoods_of(const Topology& topology, std::uint32_t table, const Graphs& graphs,
                               const std::vector<RowTable>& inputs);

}  // namespace millrace
