// The uniform sampler on a GPU, with a thread for each edge so that a hub holds nobody up.

#include <thrust/scan.h>

#include <optional>

#include "engine/gpu/launch.h"
#include "engine/gpu/memory.h"
#include "engine/sampling/cuda/layout.h"
#include "engine/sampling/floyd.h"
#include "engine/sampling/sampler.h"

namespace millrace {
namespace {

using gpu::Stream;

constexpr std::uint32_t kUnseen = UINT32_MAX;

/// The graph and the sampler's arrays, as kernels address them.
struct Arrays {
  const EdgeOffset* row_starts;
  const NodeId* neighbors;
  /// For each of the graph's nodes, its local id or kUnseen. While a block is relabelled, a new
  /// node has the number of known nodes plus the position of its first edge.
  std::uint32_t* local_ids;
  NodeId* nodes;
  std::uint64_t*
      row_ends;  ///< The block's offsets from 1 on, before they are known to fit 32 bits.
  std::uint32_t* offsets;
  std::uint32_t* sources;
  std::uint32_t* new_nodes;  ///< How many first appearances there are up to each edge, inclusive.
};

void forget_nodes(Arrays a, std::uint32_t count) {
  gpu::for_each_index(count,
                      [=] MILLRACE_GPU(std::uint64_t i) { a.local_ids[a.nodes[i]] = kUnseen; });
}

/// A repeated seed is known by its first appearance.
void number_seeds(Arrays a, std::uint32_t count) {
  gpu::for_each_index(count, [=] MILLRACE_GPU(std::uint64_t i) {
    gpu::atomic_min(&a.local_ids[a.nodes[i]], static_cast<std::uint32_t>(i));
  });
}

void measure_rows(Arrays a, std::uint32_t rows, std::uint64_t fanout, gpu::Scratch scratch) {
  gpu::for_each_index(rows, [=] MILLRACE_GPU(std::uint64_t i) {
    const EdgeOffset* const range = a.row_starts + a.nodes[i];
    const std::uint64_t degree = range[1] - range[0];
    a.row_ends[i] = degree < fanout ? degree : fanout;
  });
  thrust::inclusive_scan(gpu::policy(scratch), a.row_ends, a.row_ends + rows, a.row_ends);
}

void draw(Arrays a, std::uint32_t rows, std::uint32_t edges, Random random) {
  gpu::for_each_index(rows + std::uint64_t{1}, [=] MILLRACE_GPU(std::uint64_t i) {
    a.offsets[i] = i == 0 ? 0 : static_cast<std::uint32_t>(a.row_ends[i - 1]);
  });
  gpu::for_each_index(edges, [=] MILLRACE_GPU(std::uint64_t e) {
    const std::uint32_t row = gpu::row_of_entry(a.offsets, rows, e);
    const NodeId node = a.nodes[row];
    const EdgeOffset* const range = a.row_starts + node;
    const EdgeOffset start = range[0];
    const auto degree = static_cast<std::uint32_t>(range[1] - start);
    const std::uint32_t count = a.offsets[row + 1] - a.offsets[row];
    const auto turn = static_cast<std::uint32_t>(e - a.offsets[row]);
    const std::uint32_t position =
        count == degree ? turn : floyd_pick(random.at(node), degree, count, turn);
    a.sources[e] = a.neighbors[start + position];
  });
}

void find_new_nodes(Arrays a, std::uint32_t known, std::uint32_t edges, gpu::Scratch scratch) {
  gpu::for_each_index(edges, [=] MILLRACE_GPU(std::uint64_t e) {
    gpu::atomic_min(&a.local_ids[a.sources[e]], static_cast<std::uint32_t>(known + e));
  });
  gpu::for_each_index(edges, [=] MILLRACE_GPU(std::uint64_t e) {
    a.new_nodes[e] = a.local_ids[a.sources[e]] == known + e ? 1 : 0;
  });
  thrust::inclusive_scan(gpu::policy(scratch), a.new_nodes, a.new_nodes + edges, a.new_nodes);
}

void relabel(Arrays a, std::uint32_t known, std::uint32_t edges) {
  gpu::for_each_index(edges, [=] MILLRACE_GPU(std::uint64_t e) {
    const std::uint32_t before = e == 0 ? 0 : a.new_nodes[e - 1];
    if (a.new_nodes[e] == before) return;
    a.nodes[known + before] = a.sources[e];
    a.local_ids[a.sources[e]] = known + before;
  });
  gpu::for_each_index(
      edges, [=] MILLRACE_GPU(std::uint64_t e) { a.sources[e] = a.local_ids[a.sources[e]]; });
}

/// One of the graph's arrays, where kernels can read it.
class GraphArray {
 public:
  GraphArray(std::span<const std::byte> bytes, GraphHome home, const Warn& warn)
      : copy_(home == GraphHome::kGpu ? bytes.size() : 0, gpu::Use::kGraph) {
    if (home == GraphHome::kGpu || bytes.empty()) {
      gpu::upload(copy_.as().data(), bytes, Stream::kCompute);
    } else {
      pin_.emplace(std::span(const_cast<std::byte*>(bytes.data()), bytes.size()), warn);
    }
  }

  bool usable() const { return !pin_ || pin_->on_gpu() != nullptr; }

  template <class T>
  const T* as() const {
    return reinterpret_cast<const T*>(pin_ ? pin_->on_gpu() : copy_.as().data());
  }

 private:
  gpu::Buffer copy_;
  std::optional<gpu::Pin> pin_;
};

class GpuSampler final : public Sampler {
 public:
  explicit GpuSampler(const GpuSamplerConfig& config)
      : fanout_(config.fanout),
        seed_(config.seed),
        layout_(config.graph.nodes(), config.bounds),
        row_starts_(std::as_bytes(config.graph.offsets), config.home, config.warn),
        neighbors_(std::as_bytes(config.graph.neighbors), config.home, config.warn),
        slots_(config.slots, config.warn) {
    gpu::fill(local_ids_.as(), 0xFF);
  }

  bool usable() const { return row_starts_.usable() && neighbors_.usable(); }

  std::size_t sample(const BatchKey& key, std::span<const NodeId> seeds,
                     std::span<std::byte> slot) override {
    try {
      return write(key, seeds, slot);
    } catch (...) {
      // No copy may land in the slot once it has been given back, and ids may be half assigned.
      gpu::quiesce();
      spoilt_ = true;
      throw;
    }
  }

 private:
  template <class T>
  static gpu::Buffer array_of(std::uint64_t count) {
    return {count * sizeof(T), gpu::Use::kSampler};
  }

  template <class T>
  static T fetch(const T* from) {
    T value = 0;
    gpu::download(std::as_writable_bytes(std::span(&value, 1)), from, Stream::kCompute);
    gpu::finish(Stream::kCompute);
    return value;
  }

  static void send(std::span<std::uint32_t> to, const std::uint32_t* from) {
    gpu::download(std::as_writable_bytes(to), from, Stream::kCompute);
  }

  /// The writer is asked for room before each array is filled, which keeps them within the bounds.
  std::size_t write(const BatchKey& key, std::span<const NodeId> seeds, std::span<std::byte> slot) {
    const Arrays a{row_starts_.as<EdgeOffset>(),          neighbors_.as<NodeId>(),
                   local_ids_.as<std::uint32_t>().data(), nodes_.as<NodeId>().data(),
                   row_ends_.as<std::uint64_t>().data(),  offsets_.as<std::uint32_t>().data(),
                   sources_.as<std::uint32_t>().data(),   new_nodes_.as<std::uint32_t>().data()};
    const gpu::Scratch scratch(scratch_.as());
    if (std::exchange(spoilt_, false)) gpu::fill(local_ids_.as(), 0xFF);
    BatchWriter writer(slot, key);
    writer.expect_destinations(seeds.size());
    auto rows = static_cast<std::uint32_t>(seeds.size());
    gpu::upload(a.nodes, std::as_bytes(seeds), Stream::kCompute);
    number_seeds(a, rows);

    const Random random = key.random(seed_, Purpose::kNeighbors);
    for (std::size_t hop = 0; hop < fanout_.size(); ++hop) {
      const std::int32_t fanout = fanout_[fanout_.size() - 1 - hop];
      const std::span offsets = writer.add_offsets(rows);
      measure_rows(a, rows, fanout == kAllNeighbors ? UINT32_MAX : fanout, scratch);
      const std::span sources = writer.add_sources(fetch(a.row_ends + rows - 1));
      const auto edges = static_cast<std::uint32_t>(sources.size());
      draw(a, rows, edges, random.at(hop));
      if (hop + 1 < fanout_.size() && edges > 0) {
        find_new_nodes(a, rows, edges, scratch);
        const std::uint32_t grown = rows + fetch(a.new_nodes + edges - 1);
        writer.expect_destinations(grown);
        relabel(a, rows, edges);
        rows = grown;
      }
      send(offsets, a.offsets);
      send(sources, a.sources);
    }
    send(writer.add_nodes(rows), a.nodes);
    forget_nodes(a, rows);
    gpu::finish(Stream::kCompute);
    return writer.bytes();
  }

  Fanout fanout_;
  std::uint64_t seed_;
  GpuSamplerLayout layout_;
  GraphArray row_starts_;
  GraphArray neighbors_;
  gpu::Pin slots_;
  gpu::Buffer local_ids_ = array_of<std::uint32_t>(layout_.nodes);
  gpu::Buffer nodes_ = array_of<NodeId>(layout_.rows);
  gpu::Buffer row_ends_ = array_of<std::uint64_t>(layout_.rows);
  gpu::Buffer offsets_ = array_of<std::uint32_t>(layout_.rows + 1);
  gpu::Buffer sources_ = array_of<std::uint32_t>(layout_.edges);
  gpu::Buffer new_nodes_ = array_of<std::uint32_t>(layout_.relabelled);
  gpu::Buffer scratch_ = array_of<std::byte>(layout_.scratch);
  bool spoilt_ = false;
};

}  // namespace

std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& config) {
  auto sampler = std::make_unique<GpuSampler>(config);
  return sampler->usable() ? std::move(sampler) : nullptr;
}

}  // namespace millrace
