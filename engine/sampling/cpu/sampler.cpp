#include "engine/sampling/cpu/sampler.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "engine/sampling/floyd.h"
#include "engine/sampling/methods.h"

namespace millrace {
namespace {

// Nearly every read here misses the cache, so each loop asks for memory some way ahead.
constexpr std::size_t kLookupsAhead = 16;
constexpr std::size_t kRowsAhead = 8;

}  // namespace

CpuSampler::CpuSampler(Graph graph, Sampling sampling)
    : graph_(graph),
      sampling_(std::move(sampling)),
      local_ids_(graph.nodes() * sizeof(std::uint32_t), "a sampler's table of local ids") {}

std::uint64_t CpuSampler::memory_needed(std::uint64_t nodes, const BatchBounds& bounds,
                                        bool keeps_every_draw) {
  // Vectors hold up to twice their length.
  const std::uint64_t per_destination = 2 * (sizeof(NodeId) + sizeof(Row) + sizeof(std::uint32_t));
  const std::uint64_t draws = keeps_every_draw ? 0 : bounds.most_draws();
  return nodes * sizeof(std::uint32_t) + nodes / 8 +
         bounds.layers.front().destinations * per_destination +
         capped_product({2, draws, sizeof(NodeId) + sizeof(float)});
}

std::size_t CpuSampler::write(const BatchKey& key, std::span<const NodeId> seeds,
                              std::span<std::byte> slot, std::span<const std::uint64_t> hidden) {
  BatchWriter writer(slot, key);
  start(seeds);
  const Fanout& fanouts = fanout_for(sampling_, key);
  for (std::size_t number = 0; number < fanouts.size(); ++number) {
    const std::int32_t fanout = fanouts[fanouts.size() - 1 - number];
    const Hop hop = make_hop(sampling_, graph_, hidden, hop_random(sampling_, key, number), fanout);
    const std::span offsets = writer.add_offsets(nodes_.size());
    std::span<NodeId> sources;
    if (sampling_.keeps_every_draw() && hidden.empty()) {
      sources = writer.add_sources(find_rows(hop, offsets));
      draw_uniformly(hop.random, offsets, sources);
    } else {
      draw_aside(hop, writer);
      sources = write_kept(hop, seeds.size(), sampling_.weighs(fanout), offsets, writer);
    }
    if (number + 1 < fanouts.size()) relabel(sources);
  }
  std::ranges::copy(nodes_, writer.add_nodes(nodes_.size()).begin());
  return writer.bytes();
}

void CpuSampler::start(std::span<const NodeId> seeds) {
  const std::span local_ids = local_ids_.as<std::uint32_t>();
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (i + kLookupsAhead < nodes_.size())
      __builtin_prefetch(&local_ids[nodes_[i + kLookupsAhead]], 1);
    local_ids[nodes_[i]] = 0;
  }
  nodes_.assign(seeds.begin(), seeds.end());
  rows_.clear();
  // Backwards, so that a repeated seed is known by its first appearance.
  for (std::size_t i = seeds.size(); i > 0; --i) local_ids[seeds[i - 1]] = i;
}

/// Fills `offsets`, and returns the number of edges. Past 2^32 of them the offsets wrap, but no
/// slot is large enough for the caller to go on.
std::uint64_t CpuSampler::find_rows(const Hop& hop, std::span<std::uint32_t> offsets) {
  std::uint32_t widest = 0;
  for (std::size_t i = rows_.size(); i < nodes_.size(); ++i) {
    if (i + kLookupsAhead < nodes_.size()) {
      __builtin_prefetch(&graph_.offsets[nodes_[i + kLookupsAhead]]);
    }
    widest = std::max(widest, rows_.emplace_back(hop.row(nodes_[i])).degree);
  }
  taken_.resize(std::max<std::size_t>(taken_.size(), ceil_div(widest, 64)));

  std::uint64_t edges = 0;
  offsets[0] = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    edges += room_for(hop, rows_[i]);
    offsets[i + 1] = static_cast<std::uint32_t>(edges);
  }
  return edges;
}

/// Floyd's algorithm, turn by turn.
void CpuSampler::draw_positions(Row row, Random random, std::span<std::uint32_t> positions) {
  auto last = static_cast<std::uint32_t>(row.degree - positions.size());
  const auto take = [&](std::uint32_t& position, std::uint32_t chosen) {
    __builtin_prefetch(row.neighbors + chosen, 0, 2);
    position = chosen;
    ++last;
  };
  if (row.degree <= 64) {  // Most rows' bits fit a register.
    std::uint64_t bits = 0;
    for (std::uint32_t& position : positions) {
      const std::uint32_t drawn = floyd_draw(random, last);
      take(position, (bits >> drawn & 1) != 0 ? last : drawn);
      bits |= std::uint64_t{1} << position;
    }
    return;
  }
  std::uint64_t* const taken = taken_.data();
  for (std::uint32_t& position : positions) {
    const std::uint32_t drawn = floyd_draw(random, last);
    const std::uint32_t chosen = (taken[drawn / 64] >> drawn % 64 & 1) != 0 ? last : drawn;
    taken[chosen / 64] |= std::uint64_t{1} << chosen % 64;
    take(position, chosen);
  }
  for (const std::uint32_t position : positions) taken[position / 64] = 0;
}

/// Draws one row's positions into `sources`, then replaces an earlier row's positions, whose memory
/// has arrived by now, with the neighbours there.
void CpuSampler::draw_uniformly(Random random, std::span<const std::uint32_t> offsets,
                                std::span<NodeId> sources) {
  const auto sources_of = [&](std::size_t i) {
    return sources.subspan(offsets[i], offsets[i + 1] - offsets[i]);
  };
  for (std::size_t i = 0; i < rows_.size() + kRowsAhead; ++i) {
    // A row's first read waits for a walk of the page tables. In a burst, the walks overlap.
    for (std::size_t k = i + kRowsAhead;
         i % kRowsAhead == 0 && k < std::min(i + 2 * kRowsAhead, rows_.size()); ++k)
      __builtin_prefetch(rows_[k].neighbors, 0, 2);
    if (i < rows_.size()) {
      const Row row = rows_[i];
      if (const std::span out = sources_of(i); out.size() < row.degree) {
        draw_positions(row, random.at(nodes_[i]), out);
      } else if (row.degree > 0) {
        __builtin_prefetch(row.neighbors + row.degree - 1, 0, 2);
      }
    }
    if (i >= kRowsAhead) {
      const Row row = rows_[i - kRowsAhead];
      if (const std::span out = sources_of(i - kRowsAhead); out.size() < row.degree) {
        for (std::uint32_t& entry : out) entry = row.neighbors[entry];
      } else {
        std::copy_n(row.neighbors, row.degree, out.begin());
      }
    }
  }
}

Draws CpuSampler::draws_of(std::size_t row) {
  const std::uint32_t first = draw_offsets_[row];
  return {draw_offsets_[row + 1] - first, drawn_.data() + first, scales_.data() + first};
}

void CpuSampler::draw_aside(const Hop& hop, const BatchWriter& writer) {
  draw_offsets_.resize(nodes_.size() + 1);
  const std::uint64_t total = find_rows(hop, draw_offsets_);
  writer.expect_draws(total, hop.walking);
  drawn_.resize(std::max(drawn_.size(), total));
  scales_.resize(drawn_.size());
  if (hop.uniform) draw_uniformly(hop.random, draw_offsets_, drawn_);
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const Draws draws = draws_of(i);
    if (hop.uniform) {
      std::fill_n(draws.scales, draws.count,
                  even_scale(rows_[i].degree, std::max(1U, draws.count)));
      continue;
    }
    if (i + kRowsAhead < rows_.size()) {
      __builtin_prefetch(rows_[i + kRowsAhead].neighbors, 0, 2);
      __builtin_prefetch(rows_[i + kRowsAhead].weight_sums, 0, 2);
    }
    draw_row(hop, rows_[i], draws);
  }
}

std::span<NodeId> CpuSampler::write_kept(const Hop& hop, std::size_t seeds, bool weighted,
                                         std::span<std::uint32_t> offsets, BatchWriter& writer) {
  std::uint64_t edges = offsets[0] = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    edges += hop.count_kept(nodes_[i], i < seeds, draws_of(i));
    offsets[i + 1] = static_cast<std::uint32_t>(edges);
  }
  const std::span sources = writer.add_sources(edges);
  float* const weights = weighted ? writer.add_weights(edges).data() : nullptr;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (hop.norms && i + 2 < rows_.size()) {
      const Draws later = draws_of(i + 2);
      for (const NodeId source : std::span(later.sources, later.count))
        __builtin_prefetch(hop.norms + source);
    }
    hop.write_kept(nodes_[i], i < seeds, draws_of(i), sources.data() + offsets[i],
                   weights ? weights + offsets[i] : nullptr);
  }
  return sources;
}

void CpuSampler::relabel(std::span<std::uint32_t> sources) {
  const std::span local_ids = local_ids_.as<std::uint32_t>();
  for (std::size_t e = 0; e < sources.size(); ++e) {
    if (e + kLookupsAhead < sources.size()) {
      __builtin_prefetch(&local_ids[sources[e + kLookupsAhead]], 1);
    }
    std::uint32_t& local = local_ids[sources[e]];
    if (local == 0) {
      nodes_.push_back(sources[e]);
      local = nodes_.size();
    }
    sources[e] = local - 1;
  }
}

}  // namespace millrace
