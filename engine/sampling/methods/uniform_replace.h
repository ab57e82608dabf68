#pragma once

#include "engine/sampling/hop.h"

namespace millrace {

/// Every draw is any neighbour, equally likely.
struct UniformReplace : SamplerType {
  static constexpr std::uint32_t room(const Hop& hop, Row row) {
    return hop.fanout == Hop::kAll || row.degree == 0 ? row.degree : hop.fanout;
  }

  static constexpr void draw(const Hop& hop, Row row, Draws draws) {
    if (hop.fanout == Hop::kAll) {
      take_all(row, draws);
      return;
    }
    for (std::uint32_t i = 0; i < draws.count; ++i) {
      draws.take(i, row, hop.random.at(row.node).at(i).below(row.degree));
      draws.scales[i] = even_scale(row.degree, draws.count);
    }
  }
};

inline constexpr UniformReplace kUniformReplace{
    {.name = "uniform_replace", .gnnlab_names = {"khop1"}, .replaces = true}};

}  // namespace millrace
