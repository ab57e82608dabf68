// The sampler on a GPU. Uniform sampling has a thread for each edge, so that a hub holds nobody up,
// and the other methods one for each destination.

#include <thrust/scan.h>

#include "engine/gpu/launch.h"
#include "engine/gpu/memory.h"
#include "engine/sampling/cuda/gpu_graph.h"
#include "engine/sampling/cuda/layout.h"
#include "engine/sampling/floyd.h"
#include "engine/sampling/methods.h"
#include "engine/sampling/sampler.h"

namespace millrace {
namespace {

using gpu::Stream;

constexpr std::uint32_t kUnseen = UINT32_MAX;

/// The sampler's arrays, as kernels address them. The first two are those of one table.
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
  std::uint32_t* edge_rows;
  // The draws of a hop that is not plain.
  std::uint32_t* draw_offsets;
  NodeId* drawn;
  float* scales;
  std::uint32_t* positions;

  MILLRACE_GPU Draws draws_of(std::uint64_t row) const {
    return {draw_offsets[row + 1] - draw_offsets[row], drawn + draw_offsets[row],
            scales + draw_offsets[row], positions ? positions + draw_offsets[row] : nullptr};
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

/// Fills the draws. Their scales and positions may be null.
void draw_uniformly(Arrays a, std::uint32_t rows, std::uint32_t draws, Hop hop) {
  gpu::for_each_index(draws, [=] MILLRACE_GPU(std::uint64_t e) {
    const std::uint32_t i = gpu::row_of_entry(a.draw_offsets, rows, e);
    const Row row = hop.row(a.nodes[i]);
    const std::uint32_t count = a.draw_offsets[i + 1] - a.draw_offsets[i];
    const auto turn = static_cast<std::uint32_t>(e - a.draw_offsets[i]);
    const std::uint32_t position =
        count == row.degree ? turn : floyd_pick(hop.random.at(row.node), row.degree, count, turn);
    a.drawn[e] = row.neighbors[position];
    if (a.positions) a.positions[e] = position;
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

void write_kept(Arrays a, std::uint32_t rows, std::uint32_t seeds, Hop hop) {
  gpu::for_each_index(rows, [=] MILLRACE_GPU(std::uint64_t i) {
    hop.write_kept(a.nodes[i], i < seeds, a.draws_of(i),
                   KeptEdges{a.sources, a.weights, a.edge_rows}.from(a.offsets[i]));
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

class GpuSampler final : public Sampler {
 public:
  explicit GpuSampler(const GpuSamplerConfig& config)
      : sampling_(sized_for(config.sampling, config.graphs)),
        plans_{sampling_.plan(false), sampling_.plan(true)},
        layout_(config.bounds, sampling_.keeps_every_draw() && config.bounds.pairs == 0),
        graph_(config),
        slots_(config.slots, config.warn) {
    gpu::fill(local_ids_.as(), 0xFF);
    Arrays a{local_ids_.as<std::uint32_t>().data(),
             nodes_.as<NodeId>().data(),
             row_ends_.as<std::uint64_t>().data(),
             offsets_.as<std::uint32_t>().data(),
             sources_.as<std::uint32_t>().data(),
             new_nodes_.as<std::uint32_t>().data(),
             weights_.as<float>().data(),
             edge_rows_.as<std::uint32_t>().data(),
             draw_offsets_.as<std::uint32_t>().data(),
             drawn_.as<NodeId>().data(),
             scales_.as<float>().data(),
             positions_.as<std::uint32_t>().data()};
    for (const Topology::Table& table : sampling_.topology.tables) {
      const std::uint64_t listed = config.bounds.nodes_of(arrays_.size());
      arrays_.push_back(a);
      a.nodes += listed;
      if (!table.of_edges) a.local_ids += table.rows;
    }
  }

  bool usable() const { return graph_.usable(); }

 private:
  std::size_t write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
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

  /// Of what has just been measured.
  static std::uint64_t total_of(Arrays a, std::uint32_t rows) {
    return rows == 0 ? 0 : fetch(a.row_ends + rows - 1);
  }

  /// Leaves the block in the arrays, and returns the slot's room for its sources.
  std::span<NodeId> draw_plain(Arrays a, std::uint32_t rows, const Hop& hop, std::uint32_t source,
                               BatchWriter& writer) const {
    measure_draws(a, rows, hop, gpu::Scratch(scratch_.as()));
    const std::span sources = writer.add(BatchArray::kSources, total_of(a, rows), source);
    write_offsets(a, rows, a.offsets);
    a.draw_offsets = a.offsets;
    a.drawn = a.sources;
    a.scales = nullptr;
    a.positions = nullptr;
    draw_uniformly(a, rows, sources.size(), hop);
    return sources;
  }

  std::span<NodeId> draw_and_keep(Arrays a, std::uint32_t rows, std::uint32_t seeds, const Hop& hop,
                                  const HopPlan::Draw& draw, BatchWriter& writer) const {
    const Topology::Relation& relation = sampling_.topology.relations[draw.relation];
    if (!sampling_.weighs(draw)) a.weights = nullptr;
    if (!relation.edge_table) a.positions = a.edge_rows = nullptr;
    const gpu::Scratch scratch(scratch_.as());
    measure_draws(a, rows, hop, scratch);
    const std::uint64_t draws = total_of(a, rows);
    writer.expect_draws(draws, hop.walking);
    write_offsets(a, rows, a.draw_offsets);
    if (hop.uniform) {
      draw_uniformly(a, rows, draws, hop);
    } else {
      draw_rows(a, rows, hop);
    }
    measure_kept(a, rows, seeds, hop, scratch);
    const std::span sources = writer.add(BatchArray::kSources, total_of(a, rows), relation.source);
    write_offsets(a, rows, a.offsets);
    write_kept(a, rows, seeds, hop);
    if (sampling_.weighs(draw)) send(writer.add_weights(sources.size()), a.weights);
    if (relation.edge_table)
      send(writer.add(BatchArray::kEdgeRows, sources.size(), *relation.edge_table), a.edge_rows);
    return sources;
  }

  /// Gives the block's sources local ids, and returns the nodes that their table then has.
  std::uint32_t number_sources(std::uint32_t table, std::uint32_t known, std::uint32_t edges,
                               const BatchWriter& writer) const {
    if (edges == 0) return known;
    const Arrays a = arrays_[table];
    find_new_nodes(a, known, edges, gpu::Scratch(scratch_.as()));
    const std::uint32_t grown = known + fetch(a.new_nodes + edges - 1);
    expect_nodes(grown, writer);
    relabel(a, known, edges);
    return grown;
  }

  /// As BatchBounds::within counts them.
  void expect_nodes(std::uint64_t count, const BatchWriter& writer) const {
    writer.require(sampling_.topology.typed() ? count : 2 * count + 1);
  }

  /// The writer is asked for room before each array is filled, which keeps them within the bounds.
  std::size_t write_hops(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                         std::span<const std::uint64_t> hidden) {
    const Topology& topology = sampling_.topology;
    if (std::exchange(spoilt_, false)) gpu::fill(local_ids_.as(), 0xFF);
    BatchWriter writer(slot, key);
    std::vector<std::uint32_t> known(topology.tables.size());
    for (std::size_t which = 0; const std::uint32_t table : topology.seeds) {
      const std::span given = seeds.at(which++).nodes;
      expect_nodes(given.size(), writer);
      known[table] = given.size();
      gpu::upload(arrays_[table].nodes, std::as_bytes(given), Stream::kCompute);
      if (!topology.tables[table].of_edges) number_seeds(arrays_[table], known[table]);
    }
    const std::vector<std::uint32_t> seed_counts = known;

    const std::span hidden_there = hidden_.as<std::uint64_t>().first(hidden.size());
    gpu::upload(hidden_there.data(), std::as_bytes(hidden), Stream::kCompute);

    const std::vector<HopPlan>& plan = plans_.at(key.evaluates() ? 1 : 0);
    for (std::size_t number = 0; number < plan.size(); ++number) {
      const HopPlan& layer = plan[plan.size() - 1 - number];
      const std::vector<std::uint32_t> destinations = known;
      writer.add_layer(layer, destinations);
      for (const HopPlan::Draw& draw : layer.draws) {
        const Topology::Relation& relation = topology.relations[draw.relation];
        const Hop hop = make_hop(sampling_, graph_.graphs(), draw, hidden_there,
                                 hop_random(sampling_, key, number, draw.relation));
        const Arrays a = arrays_[relation.target];
        const std::uint32_t rows = destinations[relation.target];
        const std::span offsets = writer.add_offsets(rows, draw.relation);
        const std::span sources =
            sampling_.keeps_every_draw(draw) && hop.hidden_count == 0
                ? draw_plain(a, rows, hop, relation.source, writer)
                : draw_and_keep(a, rows, seed_counts[relation.target], hop, draw, writer);
        if (number + 1 < plan.size())
          known[relation.source] =
              number_sources(relation.source, known[relation.source], sources.size(), writer);
        send(offsets, a.offsets);
        send(sources, a.sources);
      }
    }
    for (std::uint32_t table = 0; table < known.size(); ++table) {
      send(writer.add(BatchArray::kNodes, known[table], table), arrays_[table].nodes);
      if (!topology.tables[table].of_edges) forget_nodes(arrays_[table], known[table]);
    }
    gpu::finish(Stream::kCompute);
    return writer.bytes();
  }

  Sampling sampling_;
  std::array<std::vector<HopPlan>, 2> plans_;  ///< For training, and for evaluation.
  GpuSamplerLayout layout_;
  GpuGraph graph_;
  gpu::Pin slots_;
  std::vector<Arrays> arrays_;  ///< By table.
  gpu::Buffer local_ids_ = array_of<std::uint32_t>(layout_.nodes);
  gpu::Buffer nodes_ = array_of<NodeId>(layout_.listed);
  gpu::Buffer row_ends_ = array_of<std::uint64_t>(layout_.rows);
  gpu::Buffer offsets_ = array_of<std::uint32_t>(layout_.rows + 1);
  gpu::Buffer sources_ = array_of<std::uint32_t>(layout_.edges);
  gpu::Buffer new_nodes_ = array_of<std::uint32_t>(layout_.relabelled);
  gpu::Buffer weights_ = array_of<float>(layout_.draws);
  gpu::Buffer draw_offsets_ = array_of<std::uint32_t>(layout_.rows + 1);
  gpu::Buffer drawn_ = array_of<NodeId>(layout_.draws);
  gpu::Buffer scales_ = array_of<float>(layout_.draws);
  gpu::Buffer positions_ = array_of<std::uint32_t>(layout_.positions);
  gpu::Buffer edge_rows_ = array_of<std::uint32_t>(layout_.positions);
  gpu::Buffer hidden_ = array_of<std::uint64_t>(layout_.hidden);
  gpu::Buffer scratch_ = array_of<std::byte>(layout_.scratch);
  bool spoilt_ = false;
};

}  // namespace

std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& config) {
  if (config.sampling.topology.timing) return make_timed_gpu_sampler(config);
  auto sampler = std::make_unique<GpuSampler>(config);
  return sampler->usable() ? std::move(sampler) : nullptr;
}

}  // namespace millrace
