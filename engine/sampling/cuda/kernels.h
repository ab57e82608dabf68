#pragma once

// The steps of a hop on a GPU. Each finds its sizes where the one before has left them, so the host
// queues a whole batch without waiting. Uniform sampling has a thread for each edge, so that a hub
// holds nobody up, and the other methods one for each destination.

#include "engine/gpu/launch.h"
#include "engine/sampling/floyd.h"
#include "engine/sampling/methods.h"

namespace millrace::gpu {

/// One table's nodes in the batch.
struct Numbering {
  /// For each of the graph's nodes: `base` plus its local id. While a block is numbered, a new node
  /// has the number of known nodes plus the position of its first edge. Each batch has a lower base
  /// than the last, so older marks lose every minimum, and need no clearing.
  std::uint32_t* marks;
  std::uint32_t base;
  NodeId* nodes;
  Count known;

  MILLRACE_GPU std::uint32_t mark_of_edge(std::uint64_t edge) const {
    return static_cast<std::uint32_t>(base + known.get() + edge);
  }
  /// `marks` is null for the input layer's sources, which get no local ids.
  MILLRACE_GPU void see(NodeId source, std::uint64_t edge) const {
    if (marks) atomic_min(&marks[source], mark_of_edge(edge));
  }
};

/// Lists of draws or of edges, one for each destination.
struct Lists {
  std::uint32_t* offsets;
  std::uint64_t* total;
  std::uint64_t room;
  NodeId* sources;
  float* weights;         ///< Of draws, their scales.
  std::uint32_t* places;  ///< Of draws, their positions, and of edges, their rows of features.

  constexpr Count size() const { return {total, room}; }

  MILLRACE_GPU Draws draws_of(std::uint64_t row) const {
    return {offsets[row + 1] - offsets[row], sources + offsets[row], weights + offsets[row],
            places ? places + offsets[row] : nullptr};
  }
  MILLRACE_GPU void write_offset(std::uint64_t row, std::uint64_t rows, std::uint64_t sum) const {
    offsets[row] = static_cast<std::uint32_t>(sum);
    if (row == rows) *total = sum;
  }
};

struct Destinations {
  const NodeId* nodes;
  Count rows;
  std::uint32_t seeds;
  Hop hop;
};

/// A repeated seed is known by its first appearance.
struct MarkSeeds {
  Numbering table;

  MILLRACE_GPU std::uint64_t count() const { return table.known.get(); }
  MILLRACE_GPU void operator()(std::uint64_t i) const {
    atomic_min(&table.marks[table.nodes[i]], static_cast<std::uint32_t>(table.base + i));
  }
};

struct MeasureDraws {
  Destinations from;
  Lists draws;

  MILLRACE_GPU std::uint64_t count() const { return from.rows.get(); }
  MILLRACE_GPU std::uint64_t value(std::uint64_t i) const {
    return room_for(from.hop, from.hop.row(from.nodes[i]));
  }
  MILLRACE_GPU void write(std::uint64_t i, std::uint64_t sum) const {
    draws.write_offset(i, count(), sum);
  }
};

/// Replaces a numbered block's sources by their local ids.
struct Relabel {
  Count edges = {nullptr, 0};
  NodeId* sources = nullptr;
  const std::uint32_t* marks = nullptr;
  std::uint32_t base = 0;

  MILLRACE_GPU std::uint64_t count() const { return edges.get(); }
  MILLRACE_GPU void operator()(std::uint64_t e) const { sources[e] = marks[sources[e]] - base; }
};

/// The draws' weights and places may be null. It relabels an `earlier` block too, which saves a
/// launch: no later edge changes the mark of a node that is known.
struct DrawUniformly {
  Destinations from;
  Lists draws;
  Numbering seen;
  Relabel earlier;

  MILLRACE_GPU std::uint64_t count() const { return std::max(draws.size().get(), earlier.count()); }
  MILLRACE_GPU void operator()(std::uint64_t e) const {
    if (e < earlier.count()) earlier(e);
    if (e >= draws.size().get()) return;
    const std::uint32_t i = row_of_entry(draws.offsets, from.rows.get(), e);
    const Row row = from.hop.row(from.nodes[i]);
    const std::uint32_t taken = draws.offsets[i + 1] - draws.offsets[i];
    const auto turn = static_cast<std::uint32_t>(e - draws.offsets[i]);
    const std::uint32_t position =
        taken == row.degree ? turn
                            : floyd_pick(from.hop.random.at(row.node), row.degree, taken, turn);
    const NodeId source = draws.sources[e] = row.neighbors[position];
    if (draws.places) draws.places[e] = position;
    if (draws.weights) draws.weights[e] = even_scale(row.degree, taken);
    seen.see(source, e);
  }
};

struct DrawRows {
  Destinations from;
  Lists draws;

  MILLRACE_GPU std::uint64_t count() const { return draws.size().fits() ? from.rows.get() : 0; }
  MILLRACE_GPU void operator()(std::uint64_t i) const {
    draw_row(from.hop, from.hop.row(from.nodes[i]), draws.draws_of(i));
  }
};

struct MeasureKept {
  DrawRows drawn;
  Lists edges;

  MILLRACE_GPU std::uint64_t count() const { return drawn.count(); }
  MILLRACE_GPU std::uint64_t value(std::uint64_t i) const {
    return drawn.from.hop.count_kept(drawn.from.nodes[i], i < drawn.from.seeds,
                                     drawn.draws.draws_of(i));
  }
  MILLRACE_GPU void write(std::uint64_t i, std::uint64_t sum) const {
    edges.write_offset(i, count(), sum);
  }
};

struct WriteKept {
  DrawRows drawn;
  Lists edges;
  Numbering seen;

  MILLRACE_GPU std::uint64_t count() const { return edges.size().fits() ? drawn.count() : 0; }
  MILLRACE_GPU void operator()(std::uint64_t i) const {
    drawn.from.hop.write_kept(
        drawn.from.nodes[i], i < drawn.from.seeds, drawn.draws.draws_of(i),
        KeptEdges{edges.sources, edges.weights, edges.places}.from(edges.offsets[i]));
    for (std::uint32_t e = edges.offsets[i]; e < edges.offsets[i + 1]; ++e)
      seen.see(edges.sources[e], e);
  }
};

/// Lists a block's new nodes, and gives each its final mark. Later edges of that node may read the
/// mark before or after, and in both cases it is lower than theirs.
struct NumberSources {
  Lists edges;
  Numbering table;
  std::uint64_t* grown;  ///< The nodes that the table then has.
  std::uint64_t room;

  MILLRACE_GPU std::uint64_t count() const { return edges.size().get(); }
  MILLRACE_GPU std::uint64_t value(std::uint64_t e) const {
    return table.marks[edges.sources[e]] == table.mark_of_edge(e) ? 1 : 0;
  }
  MILLRACE_GPU void write(std::uint64_t e, std::uint64_t sum) const {
    const std::uint64_t id = table.known.get() + sum;
    if (e == count()) {
      *grown = id;
    } else if (value(e) == 1) {
      table.marks[edges.sources[e]] = table.mark_of_edge(sum);
      if (id < room) table.nodes[id] = edges.sources[e];
    }
  }
};

}  // namespace millrace::gpu
