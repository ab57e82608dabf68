#include "engine/sampling/cpu/uniform_sampler.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "engine/sampling/floyd.h"

namespace millrace {
namespace {

// Nearly every read here misses the cache, so each loop asks for memory some way ahead.
constexpr std::size_t kLookupsAhead = 16;
constexpr std::size_t kRowsAhead = 8;

}  // namespace

UniformSampler::UniformSampler(Graph graph, Fanout fanout, std::uint64_t seed)
    : graph_(graph),
      fanout_(std::move(fanout)),
      seed_(seed),
      local_ids_(graph.nodes() * sizeof(std::uint32_t), "a sampler's table of local ids") {}

std::uint64_t UniformSampler::memory_needed(std::uint64_t nodes, const BatchBounds& bounds) {
  // Vectors hold up to twice their length.
  const std::uint64_t per_destination = 2 * (sizeof(NodeId) + sizeof(Row));
  return nodes * sizeof(std::uint32_t) + nodes / 8 +
         bounds.layers.front().destinations * per_destination;
}

std::size_t UniformSampler::sample(const BatchKey& key, std::span<const NodeId> seeds,
                                   std::span<std::byte> slot) {
  BatchWriter writer(slot, key);
  start(seeds);
  const Random random = key.random(seed_, Purpose::kNeighbors);
  for (std::size_t hop = 0; hop < fanout_.size(); ++hop) {
    const std::int32_t fanout = fanout_[fanout_.size() - 1 - hop];
    const std::span offsets = writer.add_offsets(nodes_.size());
    const std::span sources =
        writer.add_sources(find_rows(fanout == kAllNeighbors ? UINT32_MAX : fanout, offsets));
    draw(random.at(hop), offsets, sources);
    if (hop + 1 < fanout_.size()) relabel(sources);
  }
  std::ranges::copy(nodes_, writer.add_nodes(nodes_.size()).begin());
  return writer.bytes();
}

void UniformSampler::start(std::span<const NodeId> seeds) {
  const std::span local_ids = local_ids_.as<std::uint32_t>();
  for (const NodeId node : nodes_) local_ids[node] = 0;
  nodes_.assign(seeds.begin(), seeds.end());
  rows_.clear();
  // Backwards, so that a repeated seed is known by its first appearance.
  for (std::size_t i = seeds.size(); i > 0; --i) local_ids[seeds[i - 1]] = i;
}

/// Fills `offsets`, and returns the number of edges. Past 2^32 of them the offsets wrap, but no
/// slot is large enough for the caller to go on.
std::uint64_t UniformSampler::find_rows(std::uint32_t fanout, std::span<std::uint32_t> offsets) {
  std::uint32_t widest = 0;
  for (std::size_t i = rows_.size(); i < nodes_.size(); ++i) {
    if (i + kLookupsAhead < nodes_.size()) {
      __builtin_prefetch(&graph_.offsets[nodes_[i + kLookupsAhead]]);
    }
    const EdgeOffset* const range = &graph_.offsets[nodes_[i]];
    const auto degree = static_cast<std::uint32_t>(range[1] - range[0]);
    rows_.push_back({graph_.neighbors.data() + range[0], degree});
    widest = std::max(widest, degree);
  }
  taken_.resize(std::max<std::size_t>(taken_.size(), ceil_div(widest, 64)));

  std::uint64_t edges = 0;
  offsets[0] = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    edges += std::min(rows_[i].degree, fanout);
    offsets[i + 1] = static_cast<std::uint32_t>(edges);
  }
  return edges;
}

/// Floyd's algorithm, turn by turn.
void UniformSampler::draw_positions(Row row, Random random, std::span<std::uint32_t> positions) {
  std::uint64_t* const taken = taken_.data();
  auto last = static_cast<std::uint32_t>(row.degree - positions.size());
  for (std::uint32_t& position : positions) {
    const std::uint32_t drawn = floyd_draw(random, last);
    const std::uint32_t chosen = (taken[drawn / 64] >> drawn % 64 & 1) != 0 ? last : drawn;
    taken[chosen / 64] |= std::uint64_t{1} << chosen % 64;
    __builtin_prefetch(row.neighbors + chosen, 0, 2);
    position = chosen;
    ++last;
  }
  for (const std::uint32_t position : positions) taken[position / 64] = 0;
}

/// Draws one row's positions into `sources`, then replaces an earlier row's positions, whose memory
/// has arrived by now, with the neighbours there.
void UniformSampler::draw(Random random, std::span<const std::uint32_t> offsets,
                          std::span<NodeId> sources) {
  const auto sources_of = [&](std::size_t i) {
    return sources.subspan(offsets[i], offsets[i + 1] - offsets[i]);
  };
  for (std::size_t i = 0; i < rows_.size() + kRowsAhead; ++i) {
    if (i < rows_.size()) {
      const Row row = rows_[i];
      if (const std::span out = sources_of(i); out.size() < row.degree) {
        draw_positions(row, random.at(nodes_[i]), out);
      } else if (row.degree > 0) {
        __builtin_prefetch(row.neighbors, 0, 2);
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

void UniformSampler::relabel(std::span<std::uint32_t> sources) {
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
