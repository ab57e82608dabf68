#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/error.h"
#include "engine/graph/graph.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// For each table, its rows' `Topology::Table::dates`, row by row.
using Dates = std::vector<std::span<const Time>>;

/// The seeds of one table.
struct Seeds {
  std::span<const NodeId> nodes = {};
  std::span<const Time> times = {};  ///< One for each, in a job with times.
};

/// Cuts batches from a graph. The CPU's and the GPU's write the same bytes.
class Sampler {
 public:
  virtual ~Sampler() = default;

  /// Writes the batch for `seeds` into `slot`, and returns the bytes that it takes. It has none of
  /// the `hidden` edges, which join seeds and are given by their rising `pair_key`s, in either
  /// direction. Links between two types have seeds of both, and those keys have the topology's
  /// `link_shift`.
  std::size_t sample(const BatchKey& key, std::span<const NodeId> seeds, std::span<std::byte> slot,
                     std::span<const std::uint64_t> hidden = {},
                     std::span<const NodeId> second_seeds = {}) {
    return write(key, {{{seeds}, {second_seeds}}}, slot, hidden);
  }
  /// The same with times, which keep an example from its own edge.
  std::size_t sample_at(const BatchKey& key, Seeds seeds, std::span<std::byte> slot,
                        Seeds second_seeds = {}) {
    return write(key, {seeds, second_seeds}, slot, {});
  }

 protected:
  using AllSeeds = std::array<Seeds, 2>;

 private:
  friend class LookupSampler;

  virtual std::size_t write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                            std::span<const std::uint64_t> hidden) = 0;
};

/// Gives a plain graph's topology the sizes of that graph.
inline Sampling sized_for(Sampling sampling, const Graphs& graphs) {
  if (sampling.topology.typed()) return sampling;
  sampling.topology.tables[0].rows = graphs[0].nodes();
  sampling.topology.relations[0].edges = graphs[0].neighbors.size();
  return sampling;
}

/// `bounds` hold for every batch that fits a slot.
std::unique_ptr<Sampler> make_cpu_sampler(const Graphs& graphs, const Dates& dates,
                                          const Sampling& sampling, const BatchBounds& bounds);
/// Makes a sampler of either device list the embeddings that each batch reads, as Batch::lookups.
/// For a topology without any, it is that sampler.
std::unique_ptr<Sampler> with_lookups(std::unique_ptr<Sampler> sampler, const Topology& topology);

/// The most private memory that a sampler on the CPU takes.
std::uint64_t cpu_sampler_bytes(const BatchBounds& bounds, bool keeps_every_draw);

enum class GraphLocation : std::uint8_t {
  kGpu,   ///< Copied into the GPU's memory.
  kHost,  ///< Pinned where it is, which must be writable memory of its own, and read from there.
};

struct GpuSamplerConfig {
  Graphs graphs;
  GraphLocation location = GraphLocation::kGpu;
  Sampling sampling;
  BatchBounds bounds;          ///< Of every batch that fits a slot.
  std::span<std::byte> slots;  ///< The memory that holds the slots, to be pinned.
  Warn warn;
  Dates dates = {};
  /// Asked for each batch: the handle of a trainer's mirror of `slots` on this GPU, if it has one.
  std::function<std::optional<std::array<std::byte, 64>>()> mirror = {};
};

/// A sampler on the selected GPU. Returns null if the graph had to be pinned and could not.
std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& config);

}  // namespace millrace
