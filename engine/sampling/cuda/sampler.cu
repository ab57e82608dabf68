// The sampler on a GPU. Uniform sampling has a thread for each edge, so that a hub holds nobody up,
// and the other methods one for each destination.

#include <thrust/scan.h>

#include <optional>

#include "engine/gpu/launch.h"
#include "engine/gpu/memory.h"
#include "engine/sampling/cuda/layout.h"
#include "engine/sampling/floyd.h"
#include "engine/sampling/methods.h"
#include "engine/sampling/sampler.h"

namespace millrace {
namespace {

using gpu::Stream;

constexpr std::uint32_t kUnseen = UINT32_MAX;

/// The sampler's arrays, as kernels address them.
struct Arrays {
  /// For each of the graph's nodes, its local id or kUnseen. While a block is relabelled, a new
  /// node has the number of known nodes plus the position of its first edge.
  std::uint32_t* local_ids;
  NodeId* nodes;
  /// The block's offsets from 1 on, before they are known to fit 32 bits.
  std::uint64_t* row_ends;
  std::uint32_t* offsets;
  std::uint32_t* sources;
  std::uint32_t* new_nodes;  ///< How many first appearances there are up to each edge, inclusive.
  float* weights;
  // The draws of a hop that is not plain.
  std::uint32_t* draw_offsets;
  NodeId* drawn;
  float* scales;

  MILLRACE_GPU Draws draws_of(std::uint64_t row) const {
    return {draw_offsets[row + 1] - draw_offsets[row], drawn + draw_offsets[row],
            scales + draw_offsets[row]};
  }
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

void measure_draws(Arrays a, std::uint32_t rows, Hop hop, gpu::Scratch scratch) {
  gpu::for_each_index(rows, [=] MILLRACE_GPU(std::uint64_t i) {
    a.row_ends[i] = room_for(hop, hop.row(a.nodes[i]));
  });
  thrust::inclusive_scan(gpu::policy(scratch), a.row_ends, a.row_ends + rows, a.row_ends);
}

void write_offsets(Arrays a, std::uint32_t rows, std::uint32_t* offsets) {
  gpu::for_each_index(rows + std::uint64_t{1}, [=] MILLRACE_GPU(std::uint64_t i) {
    offsets[i] = i == 0 ? 0 : static_cast<std::uint32_t>(a.row_ends[i - 1]);
  });
}

/// Fills the draws. Their scales may be null.
void draw_uniformly(Arrays a, std::uint32_t rows, std::uint32_t draws, Hop hop) {
  gpu::for_each_index(draws, [=] MILLRACE_GPU(std::uint64_t e) {
    const std::uint32_t i = gpu::row_of_entry(a.draw_offsets, rows, e);
    const Row row = hop.row(a.nodes[i]);
    const std::uint32_t count = a.draw_offsets[i + 1] - a.draw_offsets[i];
    const auto turn = static_cast<std::uint32_t>(e - a.draw_offsets[i]);
    a.drawn[e] = row.neighbors[count == row.degree
                                   ? turn
                                   : floyd_pick(hop.random.at(row.node), row.degree, count, turn)];
    if (a.scales) a.scales[e] = even_scale(row.degree, count);
  });
}

void draw_rows(Arrays a, std::uint32_t rows, Hop hop) {
  gpu::for_each_index(rows, [=] MILLRACE_GPU(std::uint64_t i) {
    draw_row(hop, hop.row(a.nodes[i]), a.draws_of(i));
  });
}

void measure_kept(Arrays a, std::uint32_t rows, std::uint32_t seeds, Hop hop,
                  gpu::Scratch scratch) {
  gpu::for_each_index(rows, [=] MILLRACE_GPU(std::uint64_t i) {
    a.row_ends[i] = hop.count_kept(a.nodes[i], i < seeds, a.draws_of(i));
  });
  thrust::inclusive_scan(gpu::policy(scratch), a.row_ends, a.row_ends + rows, a.row_ends);
}

void write_kept(Arrays a, std::uint32_t rows, std::uint32_t seeds, Hop hop, bool weighted) {
  gpu::for_each_index(rows, [=] MILLRACE_GPU(std::uint64_t i) {
    hop.write_kept(a.nodes[i], i < seeds, a.draws_of(i), a.sources + a.offsets[i],
                   weighted ? a.weights + a.offsets[i] : nullptr);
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
  GraphArray(std::span<const std::byte> bytes, GraphLocation location, const Warn& warn)
      : copy_(location == GraphLocation::kGpu ? bytes.size() : 0, gpu::Use::kGraph) {
    if (location == GraphLocation::kGpu || bytes.empty()) {
      gpu::upload(copy_.as().data(), bytes, Stream::kCompute);
    } else {
      pin_.emplace(std::span(const_cast<std::byte*>(bytes.data()), bytes.size()), warn);
    }
  }

  bool usable() const { return !pin_ || pin_->on_gpu() != nullptr; }

  /// The array that was given, as kernels address it.
  template <class T>
  std::span<const T> in_place_of(std::span<const T> values) const {
    if (values.empty()) return {};
    return {reinterpret_cast<const T*>(pin_ ? pin_->on_gpu() : copy_.as().data()), values.size()};
  }

 private:
  gpu::Buffer copy_;
  std::optional<gpu::Pin> pin_;
};

class GpuSampler final : public Sampler {
 public:
  explicit GpuSampler(const GpuSamplerConfig& config)
      : sampling_(config.sampling),
        layout_(config.graph.nodes(), config.bounds,
                sampling_.keeps_every_draw() && config.bounds.pairs == 0),
        row_starts_(std::as_bytes(config.graph.offsets), config.location, config.warn),
        neighbors_(std::as_bytes(config.graph.neighbors), config.location, config.warn),
        weight_sums_(std::as_bytes(config.graph.weight_sums), config.location, config.warn),
        norms_(std::as_bytes(config.graph.norms), config.location, config.warn),
        graph_{row_starts_.in_place_of(config.graph.offsets),
               neighbors_.in_place_of(config.graph.neighbors),
               weight_sums_.in_place_of(config.graph.weight_sums),
               norms_.in_place_of(config.graph.norms)},
        slots_(config.slots, config.warn) {
    gpu::fill(local_ids_.as(), 0xFF);
  }

  bool usable() const {
    return row_starts_.usable() && neighbors_.usable() && weight_sums_.usable() && norms_.usable();
  }

 private:
  std::size_t write(const BatchKey& key, std::span<const NodeId> seeds, std::span<std::byte> slot,
                    std::span<const std::uint64_t> hidden) override {
    try {
      return write_hops(key, seeds, slot, hidden);
    } catch (...) {
      // No copy may land in the slot once it has been given back, and ids may be half assigned.
      gpu::quiesce();
      spoilt_ = true;
      throw;
    }
  }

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

  template <class T>
  static void send(std::span<T> to, const T* from) {
    gpu::download(std::as_writable_bytes(to), from, Stream::kCompute);
  }

  /// Leaves the block in the arrays, and returns the slot's room for its sources.
  std::span<NodeId> draw_plain(Arrays a, std::uint32_t rows, const Hop& hop,
                               BatchWriter& writer) const {
    measure_draws(a, rows, hop, gpu::Scratch(scratch_.as()));
    const std::span sources = writer.add_sources(fetch(a.row_ends + rows - 1));
    write_offsets(a, rows, a.offsets);
    a.draw_offsets = a.offsets;
    a.drawn = a.sources;
    a.scales = nullptr;
    draw_uniformly(a, rows, sources.size(), hop);
    return sources;
  }

  std::span<NodeId> draw_and_keep(Arrays a, std::uint32_t rows, std::uint32_t seeds, const Hop& hop,
                                  bool weighted, BatchWriter& writer) const {
    const gpu::Scratch scratch(scratch_.as());
    measure_draws(a, rows, hop, scratch);
    const std::uint64_t draws = fetch(a.row_ends + rows - 1);
    writer.expect_draws(draws, hop.walking);
    write_offsets(a, rows, a.draw_offsets);
    if (hop.uniform) {
      draw_uniformly(a, rows, draws, hop);
    } else {
      draw_rows(a, rows, hop);
    }
    measure_kept(a, rows, seeds, hop, scratch);
    const std::span sources = writer.add_sources(fetch(a.row_ends + rows - 1));
    write_offsets(a, rows, a.offsets);
    write_kept(a, rows, seeds, hop, weighted);
    if (weighted) send(writer.add_weights(sources.size()), a.weights);
    return sources;
  }

  /// The writer is asked for room before each array is filled, which keeps them within the bounds.
  std::size_t write_hops(const BatchKey& key, std::span<const NodeId> seeds,
                         std::span<std::byte> slot, std::span<const std::uint64_t> hidden) {
    const Arrays a{local_ids_.as<std::uint32_t>().data(),
                   nodes_.as<NodeId>().data(),
                   row_ends_.as<std::uint64_t>().data(),
                   offsets_.as<std::uint32_t>().data(),
                   sources_.as<std::uint32_t>().data(),
                   new_nodes_.as<std::uint32_t>().data(),
                   weights_.as<float>().data(),
                   draw_offsets_.as<std::uint32_t>().data(),
                   drawn_.as<NodeId>().data(),
                   scales_.as<float>().data()};
    const gpu::Scratch scratch(scratch_.as());
    if (std::exchange(spoilt_, false)) gpu::fill(local_ids_.as(), 0xFF);
    BatchWriter writer(slot, key);
    writer.expect_destinations(seeds.size());
    auto rows = static_cast<std::uint32_t>(seeds.size());
    gpu::upload(a.nodes, std::as_bytes(seeds), Stream::kCompute);
    number_seeds(a, rows);

    const std::span hidden_there = hidden_.as<std::uint64_t>().first(hidden.size());
    gpu::upload(hidden_there.data(), std::as_bytes(hidden), Stream::kCompute);

    const Fanout& fanouts = fanout_for(sampling_, key);
    for (std::size_t number = 0; number < fanouts.size(); ++number) {
      const std::int32_t fanout = fanouts[fanouts.size() - 1 - number];
      const Hop hop =
          make_hop(sampling_, graph_, hidden_there, hop_random(sampling_, key, number), fanout);
      const std::span offsets = writer.add_offsets(rows);
      const std::span sources =
          sampling_.keeps_every_draw() && hidden.empty()
              ? draw_plain(a, rows, hop, writer)
              : draw_and_keep(a, rows, seeds.size(), hop, sampling_.weighs(fanout), writer);
      const auto edges = static_cast<std::uint32_t>(sources.size());
      if (number + 1 < fanouts.size() && edges > 0) {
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

  Sampling sampling_;
  GpuSamplerLayout layout_;
  GraphArray row_starts_;
  GraphArray neighbors_;
  GraphArray weight_sums_;
  GraphArray norms_;
  Graph graph_;
  gpu::Pin slots_;
  gpu::Buffer local_ids_ = array_of<std::uint32_t>(layout_.nodes);
  gpu::Buffer nodes_ = array_of<NodeId>(layout_.rows);
  gpu::Buffer row_ends_ = array_of<std::uint64_t>(layout_.rows);
  gpu::Buffer offsets_ = array_of<std::uint32_t>(layout_.rows + 1);
  gpu::Buffer sources_ = array_of<std::uint32_t>(layout_.edges);
  gpu::Buffer new_nodes_ = array_of<std::uint32_t>(layout_.relabelled);
  gpu::Buffer weights_ = array_of<float>(layout_.draws);
  gpu::Buffer draw_offsets_ = array_of<std::uint32_t>(layout_.rows + 1);
  gpu::Buffer drawn_ = array_of<NodeId>(layout_.draws);
  gpu::Buffer scales_ = array_of<float>(layout_.draws);
  gpu::Buffer hidden_ = array_of<std::uint64_t>(layout_.hidden);
  gpu::Buffer scratch_ = array_of<std::byte>(layout_.scratch);
  bool spoilt_ = false;
};

}  // namespace

std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& config) {
  auto sampler = std::make_unique<GpuSampler>(config);
  return sampler->usable() ? std::move(sampler) : nullptr;
}

}  // namespace millrace
