#pragma once

#include <bit>
#include <random>
#include <vector>

#include "engine/dataset/weights.h"
#include "engine/sampling/cpu/sampler.h"

namespace millrace {

/// A graph in this process's memory, from each node's list of neighbours.
struct TestGraph {
  explicit TestGraph(const std::vector<std::vector<NodeId>>& rows) {
    for (const std::vector<NodeId>& row : rows) {
      neighbors.insert(neighbors.end(), row.begin(), row.end());
      offsets.push_back(neighbors.size());
    }
  }

  /// Degrees are uniform from 0 to `max_degree`; parallel edges and self-loops occur.
  static TestGraph random(NodeId nodes, NodeId max_degree, std::mt19937& generator) {
    std::vector<std::vector<NodeId>> rows(nodes);
    for (std::vector<NodeId>& row : rows) {
      row.resize(generator() % (max_degree + 1));
      for (NodeId& neighbor : row) neighbor = generator() % nodes;
    }
    return TestGraph(rows);
  }

  /// Gives the graph its norms, and each edge `weight_of` its position.
  template <class WeightOf>
  void weigh(const WeightOf& weight_of) {
    for (std::size_t edge = 0; edge < neighbors.size(); ++edge)
      weight_sums.push_back(std::bit_cast<std::uint32_t>(weight_of(edge)));
    sum_weights(offsets, weight_sums, {});
    norms.resize(view().nodes());
    compute_norms(view(), /*self_loops=*/true, norms, {});
  }

  Graph view() const { return {offsets, neighbors, weight_sums, norms}; }

  std::vector<EdgeOffset> offsets{0};
  std::vector<NodeId> neighbors;
  std::vector<std::uint32_t> weight_sums;
  std::vector<float> norms;
};

inline BatchBounds bound_plain_batch(std::uint64_t seeds, Sampling sampling, std::uint64_t nodes,
                                     std::uint64_t edges) {
  sampling.topology = DatasetShape{nodes, edges}.topology();
  return bound_batch(seeds, sampling);
}

/// A batch in memory of its own.
struct TestBatch {
  TestBatch(CpuSampler& sampler, const std::vector<NodeId>& seeds, const BatchKey& key = {},
            std::size_t room = 1 << 22, std::span<const std::uint64_t> hidden = {})
      : bytes(room) {
    bytes.resize(sampler.sample(key, seeds, bytes, hidden));
    view = read_batch(bytes);
  }
  TestBatch(const TestBatch&) = delete;
  TestBatch& operator=(const TestBatch&) = delete;

  std::vector<std::byte> bytes;
  Batch view;
};

}  // namespace millrace
