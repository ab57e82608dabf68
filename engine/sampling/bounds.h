#pragma once

#include <cstdint>
#include <vector>

#include "engine/sampling/sampling.h"

namespace millrace {

/// The most that a batch can hold.
struct BatchBounds {
  struct Layer {
    std::uint64_t destinations = 0;  ///< Of all its tables together, as the edges are.
    std::uint64_t edges = 0;
    // By table and by relation. Where these are empty, any one may have all.
    std::vector<std::uint64_t> rows = {};
    std::vector<std::uint64_t> relation_edges = {};

    std::uint64_t rows_of(std::size_t table) const {
      return rows.empty() ? destinations : std::min(destinations, rows[table]);
    }
    std::uint64_t edges_of(std::size_t relation) const {
      return relation_edges.empty() ? edges : std::min(edges, relation_edges[relation]);
    }
  };
  std::vector<Layer> layers;  ///< The input layer first.
  bool weighted = false;
  std::uint64_t visits = 0;  ///< The steps of each destination's random walks.
  std::uint64_t pairs = 0;
  Topology topology = {};
  std::uint64_t pair_features = 0;  ///< Of each pair.

  std::uint64_t shared_negatives = 0;

  std::uint64_t bytes() const;

  /// The most that a hop draws along one relation, before it leaves any out.
  std::uint64_t most_draws() const;

  /// The most nodes that it lists of a table.
  std::uint64_t nodes_of(std::size_t table) const;

  /// The most rows of a table's features that it reads, each as often as it is read.
  std::uint64_t reads_of(std::size_t table) const;

  /// The most of a table's embeddings that it looks up.
  std::uint64_t lookups_of(std::size_t table) const;
  /// These bounds, less what could not fit in `slot_bytes`.
  BatchBounds within(std::uint64_t slot_bytes) const;
};

/// Bounds a batch by its fanouts and by the sizes in the sampling's topology. It has up to so many
/// `seeds` of each of their tables. The bounds always hold, except where a fanout of kAllNeighbors
/// meets a seed that is repeated.
BatchBounds bound_batch(std::uint64_t seeds, const Sampling& sampling);

}  // namespace millrace
