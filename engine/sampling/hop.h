#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "engine/graph/graph.h"
#include "engine/random.h"
#include "engine/sampling/sampling.h"

// The work on one destination, which the CPU's and the GPU's samplers share. Choices are made in
// integers. Weights take no multiply-add, which a GPU would fuse, so both get the same bits.
namespace millrace {

/// A destination's neighbours.
struct Row {
  NodeId node;
  std::uint32_t degree;
  const NodeId* neighbors;
  const std::uint32_t* weight_sums;

  constexpr std::uint32_t weight_before(std::uint32_t position) const {
    return position == 0 ? 0 : weight_sums[position - 1];
  }
  constexpr std::uint32_t weight(std::uint32_t position) const {
    return weight_sums[position] - weight_before(position);
  }
};

/// A destination's draws. An entry that is not needed holds kNoNode.
struct Draws {
  std::uint32_t count;
  NodeId* sources;
  /// What each edge counts for in a sum, over its expected count. For EdgeValues::kMean, its
  /// relative share.
  float* scales;
  std::uint32_t* positions =
      nullptr;  ///< Of the edges in their row. Null unless they have features.

  constexpr void take(std::uint32_t entry, Row row, std::uint32_t position) const {
    sources[entry] = row.neighbors[position];
    if (positions) positions[entry] = position;
  }
};

/// Where a destination's edges go. All but the first may be null.
struct KeptEdges {
  NodeId* sources;
  float* weights;
  std::uint32_t* edge_rows;

  constexpr KeptEdges from(std::uint32_t first) const {
    return {sources + first, weights ? weights + first : nullptr,
            edge_rows ? edge_rows + first : nullptr};
  }
};

/// One hop of one batch along one relation, with addresses that its device can follow.
struct Hop {
  static constexpr std::uint32_t kAll = UINT32_MAX;

  const EdgeOffset* offsets;
  const NodeId* neighbors;
  const std::uint32_t* weight_sums;
  const float* norms;
  const std::uint64_t* hidden;  ///< The rising `pair_key`s of edges that the batch must not have.
  std::uint32_t hidden_count;
  Random random;
  std::uint32_t fanout;
  std::uint8_t method;  ///< Its place in kSamplers.
  bool uniform;
  bool walking;
  EdgeValues values;
  bool self_loops;
  bool weighted_sums;
  std::uint32_t walks;
  std::uint32_t walk_length;
  std::uint64_t stop_below;  ///< Of 2^32.
  const std::uint32_t* edge_rows = nullptr;
  // What `hidden` adds to the number of a destination, and of a source.
  NodeId node_shift = 0;
  NodeId source_shift = 0;
  /// The sources are of another type. A walk then returns along the reverse relation, if any.
  bool crosses_types = false;
  const EdgeOffset* back_offsets = nullptr;
  const NodeId* back_neighbors = nullptr;
  const float* source_norms = nullptr;  ///< Null for ones.

  constexpr Row row(NodeId node) const {
    const EdgeOffset start = offsets[node];
    return {node, static_cast<std::uint32_t>(offsets[std::uint64_t{node} + 1] - start),
            neighbors + start, weight_sums ? weight_sums + start : nullptr};
  }

  constexpr bool hides(NodeId node, NodeId source) const {
    const std::uint64_t key = pair_key(node + node_shift, source + source_shift);
    const std::uint32_t at = count_below(hidden, hidden_count, key);
    return at < hidden_count && hidden[at] == key;
  }

  /// Only edges between seeds are hidden, and walks have kept off those.
  constexpr bool keeps(NodeId node, bool is_seed, NodeId source) const {
    return source != kNoNode && (!self_loops || source != node) &&
           (!is_seed || walking || !hides(node, source));
  }

  /// The edges that the block gets from these draws.
  constexpr std::uint32_t count_kept(NodeId node, bool is_seed, Draws draws) const {
    std::uint32_t kept = self_loops ? 1 : 0;
    for (std::uint32_t i = 0; i < draws.count; ++i)
      kept += keeps(node, is_seed, draws.sources[i]) ? 1 : 0;
    return kept;
  }

  /// Writes those edges.
  constexpr void write_kept(NodeId node, bool is_seed, Draws draws, KeptEdges out) const {
    float* const weights = out.weights;
    std::uint32_t kept = 0;
    const auto add = [&](NodeId source, float scale) {
      if (values == EdgeValues::kGcn)
        scale = scale * norms[node] * (source_norms ? source_norms[source] : 1);
      if (weights) weights[kept] = scale;
      out.sources[kept++] = source;
    };
    for (std::uint32_t i = 0; i < draws.count; ++i) {
      if (!keeps(node, is_seed, draws.sources[i])) continue;
      if (out.edge_rows) out.edge_rows[kept] = edge_rows[offsets[node] + draws.positions[i]];
      add(draws.sources[i], draws.scales[i]);
    }
    if (self_loops) add(node, 1);
    if (!weights || values != EdgeValues::kMean) return;
    float total = 0;
    for (std::uint32_t i = 0; i < kept; ++i) total += weights[i];
    for (std::uint32_t i = 0; i < kept; ++i) weights[i] /= total;
  }
};

/// The scale of each of `count` draws that are equally likely to be any neighbour.
constexpr float even_scale(std::uint32_t degree, std::uint32_t count) {
  return static_cast<float>(degree) / static_cast<float>(count);
}

constexpr void take_all(Row row, Draws draws) {
  for (std::uint32_t i = 0; i < draws.count; ++i) {
    draws.take(i, row, i);
    draws.scales[i] = 1;
  }
}

}  // namespace millrace
