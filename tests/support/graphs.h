#pragma once

#include <random>
#include <vector>

#include "engine/sampling/cpu/uniform_sampler.h"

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

  Graph view() const { return {offsets, neighbors}; }

  std::vector<EdgeOffset> offsets{0};
  std::vector<NodeId> neighbors;
};

/// A batch in memory of its own.
struct TestBatch {
  TestBatch(UniformSampler& sampler, const std::vector<NodeId>& seeds, const BatchKey& key = {},
            std::size_t room = 1 << 22)
      : bytes(room) {
    bytes.resize(sampler.sample(key, seeds, bytes));
    view = read_batch(bytes);
  }
  TestBatch(const TestBatch&) = delete;
  TestBatch& operator=(const TestBatch&) = delete;

  std::vector<std::byte> bytes;
  Batch view;
};

}  // namespace millrace
