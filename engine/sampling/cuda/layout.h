#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/gpu/scratch.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// The sizes of a GPU sampler's arrays, known without CUDA so that a plan can count them.
struct GpuSamplerLayout {
  GpuSamplerLayout(std::uint64_t graph_nodes, const BatchBounds& bounds, bool keeps_every_draw)
      : nodes(graph_nodes),
        draws(keeps_every_draw ? 0 : bounds.most_draws()),
        hidden(bounds.pairs) {
    for (const BatchBounds::Layer& layer : bounds.layers) {
      rows = std::max(rows, layer.destinations);
      edges = std::max(edges, layer.edges);
      if (&layer != &bounds.layers.front()) relabelled = std::max(relabelled, layer.edges);
    }
    scratch = gpu::scan_scratch_bytes(std::max(rows, relabelled));
  }

  /// Without the graph.
  std::uint64_t bytes() const {
    return 4 * (nodes + edges + relabelled + 3 * draws) + 20 * (rows + 1) + 8 * hidden + scratch;
  }

  std::uint64_t nodes;
  std::uint64_t draws;  ///< Each has a node and a scale, and its edge a weight.
  std::uint64_t hidden;
  std::uint64_t rows = 0;
  std::uint64_t edges = 0;
  std::uint64_t relabelled = 0;  ///< The most edges of a block that has local ids.
  std::uint64_t scratch = 0;
};

}  // namespace millrace
