#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_buffer.h"
#include "engine/sampling/sampler.h"

namespace millrace {

/// Samples neighbours uniformly, without replacement, on one core. Each hop samples for every node
/// gathered so far. What it draws for a node depends only on the seed, the batch's key, the hop and
/// that node.
class UniformSampler final : public Sampler {
 public:
  UniformSampler(Graph graph, Fanout fanout, std::uint64_t seed);

  std::size_t sample(const BatchKey& key, std::span<const NodeId> seeds,
                     std::span<std::byte> slot) override;

  /// The most private memory that a sampler takes.
  static std::uint64_t memory_needed(std::uint64_t nodes, const BatchBounds& bounds);

 private:
  struct Row {
    const NodeId* neighbors;
    std::uint32_t degree;
  };

  void start(std::span<const NodeId> seeds);
  std::uint64_t find_rows(std::uint32_t fanout, std::span<std::uint32_t> offsets);
  void draw_positions(Row row, Random random, std::span<std::uint32_t> positions);
  void draw(Random random, std::span<const std::uint32_t> offsets, std::span<NodeId> sources);
  void relabel(std::span<std::uint32_t> sources);

  Graph graph_;
  Fanout fanout_;
  std::uint64_t seed_;
  HugeBuffer local_ids_;       ///< For each node: its local id plus one, or 0 if not in nodes_.
  std::vector<NodeId> nodes_;  ///< The batch's nodes so far.
  std::vector<Row> rows_;      ///< Their neighbour lists.
  std::vector<std::uint64_t> taken_;  ///< A bit for each position in a row; clear between rows.
};

}  // namespace millrace
