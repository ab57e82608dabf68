#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_buffer.h"
#include "engine/sampling/cpu/uniform_draws.h"
#include "engine/sampling/sampler.h"

namespace millrace {

/// Samples on one core. Each hop samples for every node gathered so far. What it draws for a node
/// depends only on the seed, the batch's key, the hop, the relation and that node.
class CpuSampler final : public Sampler {
 public:
  /// Seeds from `first_spare` on all have that node's draws, in a batch of one hop that hides none.
  CpuSampler(Graphs graphs, Sampling sampling, NodeId first_spare = kNoNode);

  /// The most private memory that a sampler takes.
  static std::uint64_t memory_needed(const BatchBounds& bounds, bool keeps_every_draw);

 private:
  /// What the batch has of one table so far.
  struct Known {
    std::span<std::uint32_t> local_ids;  ///< For each node: its local id plus one, or 0.
    std::vector<NodeId> nodes = {};
    std::size_t seeds = 0;
  };

  std::size_t write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                    std::span<const std::uint64_t> hidden) override;
  void start(const AllSeeds& seeds);
  std::span<NodeId> write_block(const Hop& hop, const HopPlan::Draw& draw, std::size_t destinations,
                                BatchWriter& writer);
  void find_rows(const Hop& hop, std::span<const NodeId> nodes, std::vector<Row>& rows) const;
  void draw_aside(const Hop& hop, std::span<const Row> rows, const BatchWriter& writer);
  Draws draws_of(std::size_t row);
  void drop_hidden(const Hop& hop, std::span<const Row> seeds);
  static void relabel(std::span<std::uint32_t> sources, Known& known);

  Graphs graphs_;
  Sampling sampling_;
  NodeId first_spare_;
  std::array<std::vector<HopPlan>, 2> plans_;  ///< For training, and for evaluation.
  HugeBuffer local_ids_;
  std::vector<Known> known_;            ///< By table.
  std::vector<std::vector<Row>> rows_;  ///< By relation: its destinations' neighbour lists.
  UniformDraws uniform_;
  // The draws of a hop that is not plain.
  std::vector<std::uint32_t> draw_offsets_;
  std::vector<NodeId> drawn_;
  std::vector<float> scales_;
  std::vector<std::uint32_t> positions_;  ///< Empty unless its edges have features.
};

}  // namespace millrace
