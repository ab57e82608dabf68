#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/gpu/scratch.h"
#include "engine/sampling/batch.h"
#include "engine/sampling/timed_sampler.h"

namespace millrace {

/// The sizes of a GPU sampler's arrays, known without CUDA so that a plan can count them.
struct GpuSamplerLayout {
  GpuSamplerLayout(const BatchBounds& bounds, bool keeps_every_draw)
      : nodes(bounds.topology.nodes()),
        draws(keeps_every_draw ? 0 : bounds.most_draws()),
        positions(bounds.topology.has_edge_features() ? draws : 0),
        hidden(bounds.pairs) {
    for (std::size_t table = 0; table < bounds.topology.tables.size(); ++table) {
      listed += bounds.nodes_of(table);
      rows = std::max(rows, bounds.nodes_of(table));
    }
    std::uint64_t relabelled = 0;  // The most edges of a block that has local ids.
    for (const BatchBounds::Layer& layer : bounds.layers) {
      for (std::size_t r = 0; r < bounds.topology.relations.size(); ++r) {
        counts += 3;
        offsets += layer.rows_of(bounds.topology.relations[r].target) + 1;
        edges += layer.edges_of(r);
        if (&layer != &bounds.layers.front()) relabelled = std::max(relabelled, layer.edges_of(r));
      }
    }
    marks_each = rows + relabelled + 1;
    scratch = gpu::scan_scratch_bytes(std::max(rows, relabelled));
  }

  /// Without the graph.
  std::uint64_t bytes() const {
    const std::uint64_t of_edges = edges * (1 + (draws > 0 ? 1 : 0) + (positions > 0 ? 1 : 0));
    return 4 * (nodes + listed + offsets + of_edges + rows + 1 + 2 * draws + positions) +
           8 * (counts + hidden) + scratch;
  }

  std::uint64_t nodes;
  std::uint64_t draws;      ///< Of any one block. Each has a node and a scale.
  std::uint64_t positions;  ///< Of those draws, if edges have features.
  std::uint64_t hidden;
  std::uint64_t listed = 0;  ///< The nodes of all the tables.
  std::uint64_t rows = 0;    ///< The most of any one.
  // Of all the blocks together.
  std::uint64_t counts = 0;
  std::uint64_t offsets = 0;
  std::uint64_t edges = 0;
  std::uint64_t marks_each = 0;  ///< The numbers that a batch may mark nodes with.
  std::uint64_t scratch = 0;
};

/// Of a sampler with or without times, without the graph.
inline std::uint64_t gpu_sampler_bytes(const BatchBounds& bounds, bool keeps_every_draw) {
  if (!bounds.topology.timing) return GpuSamplerLayout(bounds, keeps_every_draw).bytes();
  const TimedLayout layout(bounds);
  return layout.bytes() + gpu::scan_scratch_bytes(layout.most_rows);
}

}  // namespace millrace
