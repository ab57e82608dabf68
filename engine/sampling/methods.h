#pragma once

#include <algorithm>
#include <tuple>

#include "engine/sampling/methods/labor.h"
#include "engine/sampling/methods/uniform_replace.h"
#include "engine/sampling/methods/walks.h"
#include "engine/sampling/methods/weighted.h"

namespace millrace {

/// The table of samplers. After the first, each is of a type with two functions that both devices
/// compile: `room(hop, row)` is the number of entries that a destination needs, and
/// `draw(hop, row, draws)` fills them.
inline constexpr std::tuple kSamplers{
    &kUniform, &kUniformReplace, &kWeighted, &kWeightedReplace, &kRandomWalks, &kLabor,
};

inline constexpr auto kSamplerTypes = std::apply(
    [](auto... each) { return std::array<const SamplerType*, sizeof...(each)>{each...}; },
    kSamplers);

/// Those, and the one that needs times.
inline constexpr auto kSamplerChoices = std::apply(
    [](auto... each) {
      return std::array<const SamplerType*, sizeof...(each) + 1>{each..., &kRecent};
    },
    kSamplers);

/// The others would go by weights or walks that later edges change.
inline constexpr std::array<const SamplerType*, 3> kTimedSamplers{&kRecent, &kUniform,
                                                                  &kUniformReplace};

/// Calls `use` with a null pointer to the type at that place in the table, unless it is the first.
template <std::size_t kPlace = 1, class Use>
constexpr void with_method(std::size_t place, const Use& use) {
  using Table = decltype(kSamplers);
  if constexpr (kPlace < std::tuple_size_v<Table>) {
    if (place == kPlace) use(std::tuple_element_t<kPlace, Table>{});
    with_method<kPlace + 1>(place, use);
  }
}

constexpr std::uint32_t room_for(const Hop& hop, Row row) {
  std::uint32_t room = row.degree < hop.fanout ? row.degree : hop.fanout;
  with_method(hop.method,
              [&](auto* type) { room = std::remove_pointer_t<decltype(type)>::room(hop, row); });
  return room;
}

constexpr void draw_row(const Hop& hop, Row row, Draws draws) {
  if (draws.count > 0)
    with_method(hop.method,
                [&](auto* type) { std::remove_pointer_t<decltype(type)>::draw(hop, row, draws); });
}

/// `graphs` and `hidden` have addresses that the sampler's device can follow.
inline Hop make_hop(const Sampling& sampling, const Graphs& graphs, const HopPlan::Draw& draw,
                    std::span<const std::uint64_t> hidden, Random random) {
  const Topology& topology = sampling.topology;
  const Topology::Relation& relation = topology.relations[draw.relation];
  const Graph& graph = graphs[draw.relation];
  if (!topology.has_links(draw.relation)) hidden = {};
  Hop hop{graph.offsets.data(),
          graph.neighbors.data(),
          draw.method->weighted ? graph.weight_sums.data() : nullptr,
          graph.norms.data(),
          hidden.data(),
          static_cast<std::uint32_t>(hidden.size()),
          random,
          draw.fanout == kAllNeighbors ? Hop::kAll : draw.fanout,
          static_cast<std::uint8_t>(std::ranges::find(kSamplerTypes, draw.method) -
                                    kSamplerTypes.begin()),
          draw.method == &kUniform,
          draw.method->walks,
          sampling.values,
          sampling.self_loops,
          sampling.weighted_sums,
          sampling.walks.count,
          sampling.walks.length,
          static_cast<std::uint64_t>(sampling.walks.stop * 0x1p32),
          graph.edge_rows.data()};
  hop.node_shift = topology.link_shift(relation.target);
  hop.source_shift = topology.link_shift(relation.source);
  hop.crosses_types = relation.source != relation.target;
  if (!hop.crosses_types) hop.source_norms = hop.norms;
  if (relation.reverse) {
    hop.source_norms = graphs[*relation.reverse].norms.data();
    hop.back_offsets = graphs[*relation.reverse].offsets.data();
    hop.back_neighbors = graphs[*relation.reverse].neighbors.data();
  }
  return hop;
}

}  // namespace millrace
