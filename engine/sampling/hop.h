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
};

/// One hop of one batch, with addresses that its device can follow.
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

  constexpr Row row(NodeId node) const {
    const EdgeOffset start = offsets[node];
    return {node, static_cast<std::uint32_t>(offsets[std::uint64_t{node} + 1] - start),
            neighbors + start, weight_sums ? weight_sums + start : nullptr};
  }

  constexpr bool hides(NodeId a, NodeId b) const {
    const std::uint32_t at = count_below(hidden, hidden_count, pair_key(a, b));
    return at < hidden_count && hidden[at] == pair_key(a, b);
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

  /// Writes those edges, with their weights unless that is null.
  constexpr void write_kept(NodeId node, bool is_seed, Draws draws, NodeId* sources,
                            float* weights) const {
    std::uint32_t kept = 0;
    const auto add = [&](NodeId source, float scale) {
      if (weights)
        weights[kept] = values == EdgeValues::kGcn ? scale * norms[node] * norms[source] : scale;
      sources[kept++] = source;
    };
    for (std::uint32_t i = 0; i < draws.count; ++i) {
      if (keeps(node, is_seed, draws.sources[i])) add(draws.sources[i], draws.scales[i]);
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
    draws.sources[i] = row.neighbors[i];
    draws.scales[i] = 1;
  }
}

}  // namespace millrace
