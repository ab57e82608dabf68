#pragma once

#include "engine/sampling/hop.h"

namespace millrace {

/// Layer-neighbour sampling (Balin and Çatalyürek 2023), with a fixed number of neighbours. Each
/// node of the graph has one random number for the whole hop, and a destination takes the
/// neighbours with the lowest. For each destination alone that is uniform sampling, and together
/// they pick the same nodes wherever they can.
struct Labor : SamplerType {
  static constexpr std::uint32_t room(const Hop& hop, Row row) {
    return row.degree < hop.fanout ? row.degree : hop.fanout;
  }

  static constexpr void draw(const Hop& hop, Row row, Draws draws) {
    if (draws.count == row.degree) {
      take_all(row, draws);
      return;
    }
    // The draws are a heap of positions, with their numbers in the scales and the highest on top.
    for (std::uint32_t i = 0; i < draws.count; ++i) draws.scales[i] = 1;
    // Parallel edges that stand together get numbers of their own.
    std::uint32_t copy = 0;
    for (std::uint32_t i = 0; i < row.degree; ++i) {
      copy = i > 0 && row.neighbors[i] == row.neighbors[i - 1] ? copy + 1 : 0;
      const Random random = hop.random.at(std::uint64_t{copy} << 32 | row.neighbors[i]);
      if (random.unit() < draws.scales[0]) replace_top(draws, i, random.unit());
    }
    for (std::uint32_t i = 0; i < draws.count; ++i) {
      draws.take(i, row, draws.sources[i]);
      draws.scales[i] = even_scale(row.degree, draws.count);
    }
  }

 private:
  static constexpr void replace_top(Draws heap, std::uint32_t position, float number) {
    std::uint32_t at = 0;
    for (std::uint32_t child = 1; child < heap.count; at = child, child = 2 * at + 1) {
      if (child + 1 < heap.count && heap.scales[child + 1] > heap.scales[child]) ++child;
      if (heap.scales[child] <= number) break;
      heap.scales[at] = heap.scales[child];
      heap.sources[at] = heap.sources[child];
    }
    heap.scales[at] = number;
    heap.sources[at] = position;
  }
};

inline constexpr Labor kLabor{{.name = "labor"}};

}  // namespace millrace
