#pragma once

#include "engine/sampling/cpu/subgraph_sampler.h"
#include "loader/loaded_data.h"

namespace millrace {

/// A batch without its features, as it passes through the queue.
struct SampledBatch {
  struct Examples {
    std::vector<std::uint64_t> places;
    /// For links, the places among the seeds of the true and then the false pairs' sources, and
    /// then those of their targets. A triplet has no false source.
    std::vector<std::uint32_t> ends;
    std::vector<Time> times;  ///< Of each node, or each source.
  };

  Examples examples;
  Subgraph subgraph;

  /// Copies what a BatchSampler wrote. Throws the error that it met, if any.
  void read(std::span<const std::byte> slot, const Topology& topology);
};

/// The most that a batch can take in a slot.
std::uint64_t most_batch_bytes(const LoadedData& data);

class BatchSampler {
 public:
  explicit BatchSampler(const LoadedData& data);

  /// Writes the batch, or the reason that there is none.
  void write(std::uint64_t epoch, std::uint64_t index, std::span<std::byte> slot);

 private:
  struct End {
    std::uint32_t table;
    NodeId node;
    Time time;
  };

  Time time_of(std::uint64_t place) const;
  void seed_nodes();
  /// Returns the edges to hide.
  std::vector<std::uint64_t> seed_links(Random random);
  void add_false_ends(const char* side, Random random, std::vector<End>& ends) const;

  const LoadedData* data_;
  SubgraphSampler sampler_;
  std::span<const NodeId> sources_;
  std::span<const NodeId> targets_;
  std::span<const Time> times_;
  SampledBatch::Examples examples_;
};

}  // namespace millrace
