#include "engine/sampling/cpu/sampler.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "engine/sampling/methods.h"

namespace millrace {
namespace {

/// Fills `offsets`, and returns the number of edges. Past 2^32 of them the offsets wrap, but no
/// slot is large enough for the caller to go on.
std::uint64_t measure(const Hop& hop, std::span<const Row> rows, std::span<std::uint32_t> offsets) {
  std::uint64_t edges = offsets[0] = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    edges += room_for(hop, rows[i]);
    offsets[i + 1] = static_cast<std::uint32_t>(edges);
  }
  return edges;
}

}  // namespace

CpuSampler::CpuSampler(Graphs graphs, Sampling sampling, NodeId first_spare)
    : graphs_(std::move(graphs)),
      sampling_(sized_for(std::move(sampling), graphs_)),
      first_spare_(first_spare),
      plans_{sampling_.plan(false), sampling_.plan(true)},
      local_ids_(sampling_.topology.nodes() * sizeof(std::uint32_t),
                 "a sampler's table of local ids"),
      rows_(graphs_.size()) {
  std::span rest = local_ids_.as<std::uint32_t>();
  for (const Topology::Table& table : sampling_.topology.tables) {
    // An edge is no one's neighbour, and so needs no local id.
    known_.push_back({rest.first(table.of_edges ? 0 : table.rows)});
    rest = rest.subspan(known_.back().local_ids.size());
  }
}

std::uint64_t CpuSampler::memory_needed(const BatchBounds& bounds, bool keeps_every_draw) {
  const Topology& topology = bounds.topology;
  std::uint64_t lists = 0;
  for (std::size_t table = 0; table < topology.tables.size(); ++table)
    lists += bounds.nodes_of(table) * (sizeof(NodeId) + sizeof(std::uint32_t));
  for (const Topology::Relation& relation : topology.relations)
    lists += bounds.nodes_of(relation.target) * sizeof(Row);
  const std::uint64_t draws = keeps_every_draw ? 0 : bounds.most_draws();
  const std::uint64_t words_a_draw = topology.has_edge_features() ? 3 : 2;
  // Vectors hold up to twice their length.
  return topology.nodes() * sizeof(std::uint32_t) + topology.nodes() / 8 + 2 * lists +
         capped_product({2, draws, words_a_draw, sizeof(std::uint32_t)});
}

std::size_t CpuSampler::write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                              std::span<const std::uint64_t> hidden) {
  BatchWriter writer(slot, key);
  start(seeds);
  const std::vector<HopPlan>& plan = plans_.at(key.evaluates() ? 1 : 0);
  std::vector<std::uint32_t> counts(known_.size());
  for (std::size_t number = 0; number < plan.size(); ++number) {
    const HopPlan& layer = plan[plan.size() - 1 - number];
    for (std::size_t table = 0; table < counts.size(); ++table)
      counts[table] = known_[table].nodes.size();
    writer.add_layer(layer, counts);
    for (const HopPlan::Draw& draw : layer.draws) {
      const Topology::Relation& relation = sampling_.topology.relations[draw.relation];
      const Hop hop = make_hop(sampling_, graphs_, draw, hidden,
                               hop_random(sampling_, key, number, draw.relation));
      const std::span sources = write_block(hop, draw, counts[relation.target], writer);
      if (number + 1 < plan.size()) relabel(sources, known_[relation.source]);
    }
  }
  for (std::uint32_t table = 0; table < known_.size(); ++table) {
    const std::vector<NodeId>& nodes = known_[table].nodes;
    std::ranges::copy(nodes, writer.add(BatchArray::kNodes, nodes.size(), table).begin());
  }
  return writer.bytes();
}

void CpuSampler::start(const AllSeeds& seeds) {
  for (auto& [local_ids, nodes, its_seeds] : known_) {
    for (std::size_t i = 0; i < nodes.size() && !local_ids.empty(); ++i) {
      if (i + kLookupsAhead < nodes.size())
        __builtin_prefetch(&local_ids[nodes[i + kLookupsAhead]], 1);
      local_ids[nodes[i]] = 0;
    }
    nodes.clear();
  }
  for (std::vector<Row>& rows : rows_) rows.clear();
  for (std::size_t which = 0; const std::uint32_t table : sampling_.topology.seeds) {
    const std::span given = seeds.at(which++).nodes;
    Known& known = known_[table];
    known.nodes.assign(given.begin(), given.end());
    known.seeds = given.size();
    // Backwards, so that a repeated seed is known by its first appearance.
    for (std::size_t i = given.size(); i > 0 && !known.local_ids.empty(); --i)
      known.local_ids[given[i - 1]] = i;
  }
}

/// Returns its sources, which are still the graph's ids.
std::span<NodeId> CpuSampler::write_block(const Hop& hop, const HopPlan::Draw& draw,
                                          std::size_t destinations, BatchWriter& writer) {
  const Topology::Relation& relation = sampling_.topology.relations[draw.relation];
  const std::span offsets = writer.add_offsets(destinations, draw.relation);
  const Known& known = known_[relation.target];
  find_rows(hop, std::span(known.nodes).first(destinations), rows_[draw.relation]);
  const std::span<const Row> rows = rows_[draw.relation];
  if (sampling_.keeps_every_draw(draw) && hop.hidden_count == 0) {
    const std::span sources =
        writer.add(BatchArray::kSources, measure(hop, rows, offsets), relation.source);
    uniform_.draw(hop.random, rows, offsets, sources, nullptr);
    return sources;
  }

  draw_aside(hop, rows, writer);
  if (hop.hidden_count > 0 && !hop.walking) drop_hidden(hop, rows.first(known.seeds));
  std::uint64_t edges = offsets[0] = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    edges += hop.count_kept(known.nodes[i], /*is_seed=*/false, draws_of(i));
    offsets[i + 1] = static_cast<std::uint32_t>(edges);
  }
  const std::span sources = writer.add(BatchArray::kSources, edges, relation.source);
  const KeptEdges out{
      sources.data(), sampling_.weighs(draw) ? writer.add_weights(edges).data() : nullptr,
      relation.edge_table ? writer.add(BatchArray::kEdgeRows, edges, *relation.edge_table).data()
                          : nullptr};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (hop.source_norms && i + 2 < rows.size()) {
      const Draws later = draws_of(i + 2);
      for (const NodeId source : std::span(later.sources, later.count))
        __builtin_prefetch(hop.source_norms + source);
    }
    hop.write_kept(known.nodes[i], /*is_seed=*/false, draws_of(i), out.from(offsets[i]));
  }
  return sources;
}

/// Takes the hidden edges out of the seeds' draws. A filter spares most draws the search.
void CpuSampler::drop_hidden(const Hop& hop, std::span<const Row> seeds) {
  const int bits = std::bit_width(hop.hidden_count) + 4;
  const auto place_of = [&](std::uint64_t key) {
    return key * 0x9E37'79B9'7F4A'7C15 >> (64 - bits);
  };
  std::vector<bool> filter(std::size_t{1} << bits);
  for (const std::uint64_t key : std::span(hop.hidden, hop.hidden_count))
    filter[place_of(key)] = true;
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const NodeId node = seeds[i].node;
    const Draws draws = draws_of(i);
    for (NodeId& source : std::span(draws.sources, draws.count)) {
      if (filter[place_of(pair_key(node + hop.node_shift, source + hop.source_shift))] &&
          hop.hides(node, source))
        source = kNoNode;
    }
  }
}

/// Adds those of the `nodes` that `rows` lacks.
void CpuSampler::find_rows(const Hop& hop, std::span<const NodeId> nodes,
                           std::vector<Row>& rows) const {
  for (std::size_t i = rows.size(); i < nodes.size(); ++i) {
    if (i + kLookupsAhead < nodes.size())
      __builtin_prefetch(hop.offsets + nodes[i + kLookupsAhead]);
    rows.emplace_back(hop.row(nodes[i])).node = std::min(nodes[i], first_spare_);
  }
}

Draws CpuSampler::draws_of(std::size_t row) {
  const std::uint32_t first = draw_offsets_[row];
  return {draw_offsets_[row + 1] - first, drawn_.data() + first, scales_.data() + first,
          positions_.empty() ? nullptr : positions_.data() + first};
}

void CpuSampler::draw_aside(const Hop& hop, std::span<const Row> rows, const BatchWriter& writer) {
  draw_offsets_.resize(rows.size() + 1);
  const std::uint64_t total = measure(hop, rows, draw_offsets_);
  writer.expect_draws(total, hop.walking);
  drawn_.resize(std::max(drawn_.size(), total));
  scales_.resize(drawn_.size());
  positions_.resize(hop.edge_rows ? total : 0);
  if (hop.uniform)
    uniform_.draw(hop.random, rows, draw_offsets_, drawn_,
                  positions_.empty() ? nullptr : positions_.data());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Draws draws = draws_of(i);
    if (hop.uniform) {
      std::fill_n(draws.scales, draws.count, even_scale(rows[i].degree, std::max(1U, draws.count)));
      continue;
    }
    if (i + kRowsAhead < rows.size()) {
      __builtin_prefetch(rows[i + kRowsAhead].neighbors, 0, 2);
      __builtin_prefetch(rows[i + kRowsAhead].weight_sums, 0, 2);
    }
    draw_row(hop, rows[i], draws);
  }
}

void CpuSampler::relabel(std::span<std::uint32_t> sources, Known& known) {
  const std::span local_ids = known.local_ids;
  for (std::size_t e = 0; e < sources.size(); ++e) {
    if (e + kLookupsAhead < sources.size()) {
      __builtin_prefetch(&local_ids[sources[e + kLookupsAhead]], 1);
    }
    std::uint32_t& local = local_ids[sources[e]];
    if (local == 0) {
      known.nodes.push_back(sources[e]);
      local = known.nodes.size();
    }
    sources[e] = local - 1;
  }
}

}  // namespace millrace
