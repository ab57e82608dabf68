#pragma once

#include "engine/sampling/hop.h"

namespace millrace {

/// The edge that covers `point` when a row's weights are laid end to end.
constexpr std::uint32_t edge_at(Row row, std::uint32_t point) {
  return count_below(row.weight_sums, row.degree, std::uint64_t{point} + 1);
}

/// Takes the edges that have weight, which must fit, and returns their number. With `by_weight` the
/// weights are their scales.
constexpr std::uint32_t take_weighted(Row row, Draws draws, bool by_weight) {
  std::uint32_t taken = 0;
  for (std::uint32_t i = 0; i < row.degree; ++i) {
    if (row.weight(i) == 0) continue;
    draws.scales[taken] = by_weight ? static_cast<float>(row.weight(i)) : 1;
    draws.take(taken++, row, i);
  }
  for (std::uint32_t i = taken; i < draws.count; ++i) draws.sources[i] = kNoNode;
  return taken;
}

/// Every draw is a neighbour, as likely as its edge is heavy. Their mean thus tends to the weighted
/// mean, which is what taking all neighbours gives.
struct WeightedReplace : SamplerType {
  static constexpr std::uint32_t room(const Hop& hop, Row row) {
    if (row.weight_before(row.degree) == 0) return 0;
    return hop.fanout == Hop::kAll ? row.degree : hop.fanout;
  }

  static constexpr void draw(const Hop& hop, Row row, Draws draws) {
    const std::uint32_t total = row.weight_before(row.degree);
    if (hop.fanout == Hop::kAll) {
      const bool mean = hop.values == EdgeValues::kMean;
      const std::uint32_t taken = take_weighted(row, draws, mean || hop.weighted_sums);
      for (std::uint32_t i = 0; i < taken && hop.weighted_sums && !mean; ++i)
        draws.scales[i] *= even_scale(row.degree, total);
      return;
    }
    for (std::uint32_t i = 0; i < draws.count; ++i) {
      const std::uint32_t edge = edge_at(row, hop.random.at(row.node).at(i).below(total));
      draws.take(i, row, edge);
      draws.scales[i] = hop.weighted_sums
                            ? even_scale(row.degree, draws.count)
                            : even_scale(total, row.weight(edge)) / static_cast<float>(draws.count);
    }
  }
};

inline constexpr WeightedReplace kWeightedReplace{
    {.name = "weighted_replace",
     .gnnlab_names = {"weighted_khop", "weighted_khop_prefix"},
     .weighted = true,
     .replaces = true}};

/// Each draw is by weight, from the edges that are left. An edge's chance of being among them has
/// no closed form, so the scales are Des Raj's: they average the inverse chances turn by turn.
struct Weighted : SamplerType {
  static constexpr std::uint32_t room(const Hop& hop, Row row) {
    return row.degree < hop.fanout ? row.degree : hop.fanout;
  }

  static constexpr void draw(const Hop& hop, Row row, Draws draws) {
    std::uint32_t weighty = 0;
    for (std::uint32_t i = 0; i < row.degree && weighty <= draws.count; ++i)
      weighty += row.weight(i) > 0 ? 1 : 0;
    if (weighty <= draws.count) {
      take_weighted(row, draws, /*by_weight=*/false);
      return;
    }
    std::uint32_t* const taken = draws.sources;  // Positions, in rising order.
    std::uint32_t left = row.weight_before(row.degree);
    for (std::uint32_t turn = 0; turn < draws.count; ++turn) {
      std::uint32_t point = hop.random.at(row.node).at(turn).below(left);
      std::uint32_t place = 0;
      for (; place < turn && point >= row.weight_before(taken[place]); ++place)
        point += row.weight(taken[place]);
      for (std::uint32_t i = turn; i > place; --i) {
        taken[i] = taken[i - 1];
        draws.scales[i] = draws.scales[i - 1];
      }
      taken[place] = edge_at(row, point);
      const std::uint32_t weight = row.weight(taken[place]);
      draws.scales[place] =
          (even_scale(left, weight) + static_cast<float>(draws.count - 1 - turn)) /
          static_cast<float>(draws.count);
      left -= weight;
    }
    for (std::uint32_t i = 0; i < draws.count; ++i) draws.take(i, row, taken[i]);
  }
};

/// Its sums are right only through rare draws of light edges, which a model learns to do without.
inline constexpr Weighted kWeighted{{.name = "weighted",
                                     .gnnlab_names = {"weighted_khop_hash_dedup"},
                                     .weighted = true,
                                     .estimates_all = false}};

}  // namespace millrace
