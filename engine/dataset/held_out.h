#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <stop_token>
#include <vector>

#include "engine/dataset/shares.h"
#include "engine/graph/graph.h"

namespace millrace {

/// The `pair_key`s of the validation edges and of the test edges, each rising and without repeats.
using HeldOut = std::array<std::vector<std::uint64_t>, 2>;

/// Takes those shares of the edges out of a graph, in place, with their `weights` if it has any.
/// The seed and its two ends decide an edge's split, so its reverse and its copies go with it.
/// Self-loops stay. `neighbors` then ends at `offsets.back()`.
HeldOut hold_out_edges(const Shares& shares, std::uint64_t seed, std::span<EdgeOffset> offsets,
                       std::span<NodeId> neighbors, std::span<float> weights,
                       const std::stop_token& stop);

}  // namespace millrace
