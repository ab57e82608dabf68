#include "engine/sampling/bounds.h"

#include <numeric>

#include "base/arithmetic.h"
#include "engine/sampling/batch.h"
#include "engine/sampling/history.h"

namespace millrace {
namespace {

std::uint64_t bound_edges(const Sampling& sampling, const HopPlan::Draw& draw, std::uint64_t seeds,
                          std::uint64_t destinations) {
  if (sampling.topology.is_end(draw.relation)) return destinations;
  if (sampling.topology.timing) {
    const std::uint64_t degree = sampling.topology.relations[draw.relation].max_degree;
    const auto fanout = static_cast<std::uint64_t>(draw.fanout);
    if (draw.fanout == kAllNeighbors) return capped_product({destinations, degree});
    return capped_product(
        {destinations, draw.method->replaces ? fanout : std::min(fanout, degree)});
  }
  if (draw.method->walks)
    return capped_product({destinations, std::min(static_cast<std::uint32_t>(draw.fanout),
                                                  sampling.walks.count * sampling.walks.length)});
  const std::uint64_t edges = sampling.topology.relations[draw.relation].edges;
  if (draw.fanout == kAllNeighbors) return edges;
  const auto each = static_cast<std::uint64_t>(draw.fanout);
  if (draw.method->replaces) return capped_product({destinations, each});
  // Each edge is drawn at most once, but for those of repeated seeds.
  return std::min(capped_product({destinations, std::min(each, edges)}),
                  edges + capped_product({seeds, std::min(each, edges)}));
}

std::uint64_t capped_sum(const std::vector<std::uint64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0},
                         [](auto sum, auto size) { return std::min(sum + size, kSizeCeiling); });
}

}  // namespace

std::uint64_t BatchBounds::bytes() const {
  const std::uint64_t tables = topology.tables.size();
  std::uint64_t words = kBatchHeaderWords + tables * kArrayHeaderWords;
  for (std::uint32_t table = 0; table < tables; ++table) {
    words = std::min(words + capped_product({nodes_of(table), 1 + history_width(topology, table)}),
                     kSizeCeiling);
  }
  for (std::uint32_t table = 0; table < tables; ++table) {
    if (topology.tables[table].learned > 0)
      words = std::min(words + kArrayHeaderWords + lookups_of(table), kSizeCeiling);
  }
  if (shared_negatives > 0) words += shared_negatives + kTableHeaderWords + pairs;
  if (topology.timing) words += tables * kTableHeaderWords;
  if (topology.forecasts()) words += kArrayHeaderWords + layers.back().destinations;
  if (pairs > 0) words += kArrayHeaderWords + 2 * pairs;
  if (pair_features > 0) words += kTableHeaderWords + pair_features * pairs;
  const std::vector stages = topology.stages(layers.size());
  for (std::size_t index = 0; index < layers.size(); ++index) {
    words += kArrayHeaderWords + tables;
    for (const std::uint32_t r : stages[index].relations) {
      const Topology::Relation& relation = topology.relations[r];
      const std::uint64_t per_edge = (weighted ? 2 : 1) + (relation.edge_table ? 1 : 0);
      words = std::min(words + kArrayHeaderWords + layers[index].rows_of(relation.target) + 1 +
                           per_edge * (kArrayHeaderWords + layers[index].edges_of(r)),
                       kSizeCeiling);
    }
  }
  return capped_product({words, sizeof(std::uint32_t)});
}

std::uint64_t BatchBounds::most_draws() const {
  std::uint64_t most = 0;
  for (const Layer& layer : layers) {
    for (std::size_t r = 0; r < topology.relations.size(); ++r) {
      most = std::max({most, layer.edges_of(r),
                       capped_product({layer.rows_of(topology.relations[r].target), visits})});
    }
  }
  return most;
}

std::uint64_t BatchBounds::nodes_of(std::size_t table) const {
  return std::max(layers.front().rows_of(table), layers.back().rows_of(table));
}

std::uint64_t BatchBounds::reads_of(std::size_t table) const {
  std::vector reads{nodes_of(table)};
  for (std::size_t r = 0; r < topology.relations.size(); ++r) {
    if (topology.relations[r].source == table) reads.push_back(layers.front().edges_of(r));
    for (const Layer& layer : layers) {
      if (topology.relations[r].edge_table == table) reads.push_back(layer.edges_of(r));
    }
  }
  return capped_sum(reads);
}

std::uint64_t BatchBounds::lookups_of(std::size_t table) const {
  const Topology::Table& whole = topology.tables[table];
  if (whole.learned == 0) return 0;
  // Only a seed is listed twice, but with times any node may be.
  const std::uint64_t repeats = topology.timing ? nodes_of(table) : layers.back().rows_of(table);
  return std::min(reads_of(table), whole.rows + repeats);
}

BatchBounds BatchBounds::within(std::uint64_t slot_bytes) const {
  const std::uint64_t words = slot_bytes / sizeof(std::uint32_t);
  BatchBounds smaller = *this;
  for (Layer& layer : smaller.layers) {
    // A destination takes an entry in the list of nodes, and in a plain graph an offset too.
    layer.destinations = std::min(layer.destinations, topology.typed() ? words : words / 2);
    layer.edges = std::min(layer.edges, words);
    for (std::uint32_t table = 0; table < layer.rows.size() && topology.timing; ++table)
      layer.rows[table] = std::min(layer.rows[table], words / (1 + history_width(topology, table)));
  }
  return smaller;
}

BatchBounds bound_batch(std::uint64_t seeds, const Sampling& sampling) {
  const Topology& topology = sampling.topology;
  const BatchBounds::Layer empty{
      .rows = std::vector<std::uint64_t>(topology.tables.size()),
      .relation_edges = std::vector<std::uint64_t>(topology.relations.size())};
  BatchBounds bounds{.layers = std::vector(sampling.layers(), empty), .topology = topology};
  if (sampling.method->walks)
    bounds.visits = std::uint64_t{sampling.walks.count} * sampling.walks.length;
  for (const bool evaluates : {false, true}) {
    const std::vector<HopPlan> hops = sampling.plan(evaluates);
    std::vector<std::uint64_t> rows(topology.tables.size());
    for (const std::uint32_t table : topology.seeds) rows[table] = seeds;
    for (std::size_t layer = hops.size(); layer-- > 0;) {
      BatchBounds::Layer& most = bounds.layers[layer];
      const std::vector<std::uint64_t> known = rows;
      for (const std::uint32_t table : hops[layer].tables)
        most.rows[table] = std::max(most.rows[table], known[table]);
      for (const HopPlan::Draw& draw : hops[layer].draws) {
        const Topology::Relation& relation = topology.relations[draw.relation];
        const std::uint64_t destinations = known[relation.target];
        const std::uint64_t sampled = bound_edges(sampling, draw, seeds, destinations);
        std::uint64_t& edges = most.relation_edges[draw.relation];
        edges = std::max(edges, sampled + (sampling.self_loops ? destinations : 0));
        bounds.weighted |= sampling.weighs(draw);
        const bool has_seeds = std::ranges::count(topology.seeds, relation.source) > 0;
        const std::uint64_t distinct =
            topology.tables[relation.source].rows + (has_seeds ? seeds : 0);
        rows[relation.source] =
            std::min(rows[relation.source] + sampled, topology.timing ? kSizeCeiling : distinct);
      }
      most.destinations = capped_sum(most.rows);
      most.edges = capped_sum(most.relation_edges);
    }
  }
  return bounds;
}

}  // namespace millrace
