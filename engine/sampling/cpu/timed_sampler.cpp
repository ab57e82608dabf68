#include "engine/sampling/timed_sampler.h"

#include <numeric>

#include "base/huge_buffer.h"
#include "engine/sampling/cpu/sampler.h"

namespace millrace {
namespace {

/// Runs a TimedSampler on one core.
class HostDevice {
 public:
  explicit HostDevice(std::uint64_t bytes) : memory_(bytes, "a sampler's arrays") {}

  std::byte* memory() const { return memory_.as<std::byte>().data(); }

  static void for_each(std::uint32_t count, const auto& work) {
    for (std::uint32_t row = 0; row < count; ++row) work(row);
  }

  /// For work that searches the times of each row's edges.
  static void for_each_node(TimedRows rows, std::uint32_t count, TimedRelation graph,
                            const auto& work) {
    for (std::uint32_t row = 0; row < count; ++row) {
      if (row + 2 * kAhead < count)
        __builtin_prefetch(graph.offsets + rows.nodes[row + 2 * kAhead]);
      if (row + kAhead < count && graph.times) {
        const EdgeOffset* const ends = graph.offsets + rows.nodes[row + kAhead];
        for (const EdgeOffset edge :
             {ends[0], (ends[0] + ends[1]) / 2, std::max(ends[1], EdgeOffset{1}) - 1})
          __builtin_prefetch(graph.times + edge);
      }
      work(row);
    }
  }

  static void for_each_draw(std::uint32_t count, const WriteDraws& work) {
    const TimedHop& hop = work.hop;
    for (std::uint32_t row = 0; row < count; ++row) {
      if (row + 2 * kAhead < count)
        __builtin_prefetch(hop.graph.offsets + hop.rows.nodes[row + 2 * kAhead]);
      if (const std::uint32_t later = row + kAhead; later < count && hop.visible[later] > 0) {
        const NodeId* const first = hop.graph.neighbors + hop.graph.offsets[hop.rows.nodes[later]];
        __builtin_prefetch(first + hop.visible[later] - std::min(hop.visible[later], hop.fanout));
        __builtin_prefetch(first + hop.visible[later] - 1);
      }
      work(row);
    }
  }

  /// Makes a running sum, and returns its last value.
  static std::uint64_t sum(std::uint64_t* values, std::uint32_t count) {
    return std::inclusive_scan(values, values + count, values)[-1];
  }

  template <class T>
  static void copy_in(T* to, std::span<const T> values) {
    std::ranges::copy(values, to);
  }
  template <class T>
  static void copy_out(std::span<T> values, const T* from) {
    std::copy_n(from, values.size(), values.begin());
  }

  // Both wait for the work and the copies that are under way. The second is for after a failure.
  static void finish() {}
  static void abandon() {}

 private:
  static constexpr std::uint32_t kAhead = 8;

  HugeBuffer memory_;
};

}  // namespace

std::unique_ptr<Sampler> make_cpu_sampler(const Graphs& graphs, const Dates& dates,
                                          const Sampling& sampling, const BatchBounds& bounds) {
  if (!sampling.topology.timing) return std::make_unique<CpuSampler>(graphs, sampling);
  return std::make_unique<TimedSampler<HostDevice>>(
      std::make_unique<HostDevice>(TimedLayout(bounds).bytes()), graphs, dates, sampling, bounds);
}

std::uint64_t cpu_sampler_bytes(const BatchBounds& bounds, bool keeps_every_draw) {
  return bounds.topology.timing ? TimedLayout(bounds).bytes()
                                : CpuSampler::memory_needed(bounds, keeps_every_draw);
}

}  // namespace millrace
