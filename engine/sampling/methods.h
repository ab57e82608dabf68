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

inline Hop make_hop(const Sampling& sampling, const Graph& graph,
                    std::span<const std::uint64_t> hidden, Random random, std::int32_t fanout) {
  return {graph.offsets.data(),
          graph.neighbors.data(),
          graph.weight_sums.data(),
          graph.norms.data(),
          hidden.data(),
          static_cast<std::uint32_t>(hidden.size()),
          random,
          fanout == kAllNeighbors ? Hop::kAll : fanout,
          static_cast<std::uint8_t>(std::ranges::find(kSamplerTypes, sampling.method) -
                                    kSamplerTypes.begin()),
          sampling.method == &kUniform,
          sampling.method->walks,
          sampling.values,
          sampling.self_loops,
          sampling.weighted_sums,
          sampling.walks.count,
          sampling.walks.length,
          static_cast<std::uint64_t>(sampling.walks.stop * 0x1p32)};
}

}  // namespace millrace
