#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_buffer.h"
#include "engine/sampling/hop.h"
#include "engine/sampling/sampler.h"

namespace millrace {

/// Samples on one core. Each hop samples for every node gathered so far. What it draws for a node
/// depends only on the seed, the batch's key, the hop and that node.
class CpuSampler final : public Sampler {
 public:
  CpuSampler(Graph graph, Sampling sampling);

  /// The most private memory that a sampler takes.
  static std::uint64_t memory_needed(std::uint64_t nodes, const BatchBounds& bounds,
                                     bool keeps_every_draw);

 private:
  std::size_t write(const BatchKey& key, std::span<const NodeId> seeds, std::span<std::byte> slot,
                    std::span<const std::uint64_t> hidden) override;
  void start(std::span<const NodeId> seeds);
  std::uint64_t find_rows(const Hop& hop, std::span<std::uint32_t> offsets);
  void draw_positions(Row row, Random random, std::span<std::uint32_t> positions);
  void draw_uniformly(Random random, std::span<const std::uint32_t> offsets,
                      std::span<NodeId> sources);
  void draw_aside(const Hop& hop, const BatchWriter& writer);
  Draws draws_of(std::size_t row);
  std::span<NodeId> write_kept(const Hop& hop, std::size_t seeds, bool weighted,
                               std::span<std::uint32_t> offsets, BatchWriter& writer);
  void relabel(std::span<std::uint32_t> sources);

  Graph graph_;
  Sampling sampling_;
  HugeBuffer local_ids_;       ///< For each node: its local id plus one, or 0 if not in nodes_.
  std::vector<NodeId> nodes_;  ///< The batch's nodes so far.
  std::vector<Row> rows_;      ///< Their neighbour lists.
  std::vector<std::uint64_t> taken_;  ///< A bit for each position in a row; clear between rows.
  // The draws of a hop that is not plain.
  std::vector<std::uint32_t> draw_offsets_;
  std::vector<NodeId> drawn_;
  std::vector<float> scales_;
};

}  // namespace millrace
