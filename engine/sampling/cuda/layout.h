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
    for (const BatchBounds::Layer& layer : bounds.layers) {
      for (std::size_t r = 0; r < bounds.topology.relations.size(); ++r) {
        edges = std::max(edges, layer.edges_of(r));
        if (&layer != &bounds.layers.front()) relabelled = std::max(relabelled, layer.edges_of(r));
      }
    }
    scratch = gpu::scan_scratch_bytes(std::max(rows, relabelled));
  }

  /// Without the graph.
  std::uint64_t bytes() const {
    return 4 * (nodes + listed + 1 + edges + relabelled + 3 * draws + 2 * positions) +
           16 * (rows + 1) + 8 * hidden + scratch;
  }

  std::uint64_t nodes;
  std::uint64_t draws;      ///< Each has a node and a scale, and its edge a weight.
  std::uint64_t positions;  ///< Of those draws, and as many rows of edges' features.
  std::uint64_t hidden;
  std::uint64_t listed = 0;  ///< The nodes of all the tables.
  // The most of any one block.
  std::uint64_t rows = 0;
  std::uint64_t edges = 0;
  std::uint64_t relabelled = 0;  ///< The most edges of a block that has local ids.
  std::uint64_t scratch = 0;
};

/// Of a sampler with or without times, without the graph.
inline std::uint64_t gpu_sampler_bytes(const BatchBounds& bounds, bool keeps_every_draw) {
  if (!bounds.topology.timing) return GpuSamplerLayout(bounds, keeps_every_draw).bytes();
  const TimedLayout layout(bounds);
  return layout.bytes() + gpu::scan_scratch_bytes(layout.most_rows);
}

}  // namespace millrace
