#pragma once

#include "engine/sampling/hop.h"

namespace millrace {

/// The last edges of a node's row.
struct Last : SamplerType {
  static constexpr std::uint32_t room(const Hop& hop, Row row) {
    return row.degree < hop.fanout ? row.degree : hop.fanout;
  }

  static constexpr void draw(const Hop& /*hop*/, Row row, Draws draws) {
    for (std::uint32_t i = 0; i < draws.count; ++i) {
      draws.sources[i] = row.neighbors[row.degree - draws.count + i];
      draws.scales[i] = even_scale(row.degree, draws.count);
    }
  }
};

inline constexpr Last kLast{{.name = "last", .estimates_all = false}};

}  // namespace millrace
