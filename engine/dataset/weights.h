#pragma once

#include <cstdint>
#include <span>
#include <stop_token>

#include "engine/dataset/dataset.h"
#include "engine/graph/graph.h"

namespace millrace {

/// Refuses a dataset that has no weight for each edge, as far as its files' sizes tell.
void require_weights(const Dataset& dataset);

/// Whether the dataset has an edge_weight.bin that a sampler can draw by. A signed graph's is not.
bool has_drawable_weights(const Dataset& dataset);

/// Fills `out` with the edges' weights, from whichever tables the dataset has. Only the ratios
/// within a row are kept. Refuses one that is negative or not finite.
void load_weights(const Dataset& dataset, const Graph& graph, std::span<float> out,
                  const std::stop_token& stop);

/// The same for the one node whose edges begin at `start`. `row` holds their values from the first
/// of the dataset's tables, and is changed in place.
void decode_weights(const Dataset& dataset, std::uint64_t node, EdgeOffset start,
                    std::span<const NodeId> neighbors, std::span<float> row);

/// Turns the bits of such weights into Graph::weight_sums, in place. A weight is rounded up to a
/// 2^30th of its row's total.
void sum_weights(std::span<const EdgeOffset> offsets, std::span<std::uint32_t> weights,
                 const std::stop_token& stop);

/// One of Graph::norms, for a node with so many edges, of which `loops` are from itself.
float norm_of(std::uint64_t degree, std::uint64_t loops, bool self_loops);

/// Fills `out` with Graph::norms.
void compute_norms(const Graph& graph, bool self_loops, std::span<float> out,
                   const std::stop_token& stop);

}  // namespace millrace
