#include "engine/sampling/cpu/subgraph_sampler.h"

#include "base/error.h"
#include "base/text.h"
#include "engine/sampling/history.h"
#include "engine/sampling/methods.h"

namespace millrace {
namespace {

void check_subgraph_size(std::uint64_t edges) {
  constexpr std::uint64_t kMostEdges = std::uint64_t{1} << 28;
  if (edges <= kMostEdges) return;
  fail(Kind::kInvalid,
       "a batch has over {} edges of one relation, which is the limit. Lower batch_size or "
       "num_neighbors.",
       commas(kMostEdges));
}

}  // namespace

SubgraphSampler::SubgraphSampler(Graphs graphs, Sampling sampling, SubgraphOptions options)
    : graphs_(std::move(graphs)),
      sampling_(std::move(sampling)),
      options_(options),
      local_ids_(sampling_.topology.nodes() * sizeof(std::uint32_t),
                 "a sampler's table of local ids") {
  options_.positions = options_.positions || sampling_.topology.timing;
  std::span rest = local_ids_.as<std::uint32_t>();
  for (const Topology::Table& table : sampling_.topology.tables) {
    tables_.push_back({rest.first(table.of_edges || options_.disjoint ? 0 : table.rows)});
    rest = rest.subspan(tables_.back().local_ids.size());
  }
  subgraph_.tables.resize(tables_.size());
  subgraph_.relations.resize(graphs_.size());
}

void SubgraphSampler::clear() {
  for (std::size_t place = 0; Table& table : tables_) {
    auto& [ids, seeds, per_hop] = subgraph_.tables[place++];
    for (std::size_t i = 0; i < ids.size() && !options_.disjoint; ++i) {
      if (i + kLookupsAhead < ids.size())
        __builtin_prefetch(&table.local_ids[ids[i + kLookupsAhead]], 1);
      table.local_ids[ids[i]] = 0;
    }
    for (auto* const list : {&ids, &seeds, &per_hop}) list->clear();
    table.places.clear();
    table.reached.clear();
    table.end = 0;
  }
  for (auto& [offsets, sources, positions, per_hop] : subgraph_.relations) {
    offsets.assign(1, 0);
    sources.clear();
    positions.clear();
    per_hop.clear();
  }
  seed_times_.clear();
}

std::uint32_t SubgraphSampler::add_seed(std::uint32_t table, NodeId node, Time time) {
  Subgraph::Nodes& nodes = subgraph_.tables[table];
  Table& known = tables_[table];
  const auto place = static_cast<std::uint32_t>(nodes.ids.size());
  nodes.ids.push_back(node);
  if (options_.disjoint) {
    known.places.emplace(seed_times_.size() << 32 | node, place);
    known.reached.push_back(time);
    nodes.seeds.push_back(seed_times_.size());
    seed_times_.push_back(time);
  } else if (known.local_ids[node] == 0) {
    known.local_ids[node] = place + 1;
  }
  return place;
}

const Subgraph& SubgraphSampler::sample(Random random, std::span<const std::uint64_t> hidden) {
  const std::vector<Topology::Relation>& relations = sampling_.topology.relations;
  const auto advance = [&] {
    for (std::size_t place = 0; Table& table : tables_) {
      Subgraph::Nodes& nodes = subgraph_.tables[place++];
      table.first = std::exchange(table.end, nodes.ids.size());
      nodes.per_hop.push_back(table.end - table.first);
    }
  };
  advance();
  const std::size_t hops = sampling_.fanout.size();
  for (std::size_t number = 0; number < hops; ++number) {
    for (std::uint32_t r = 0; r < relations.size(); ++r) {
      const std::optional<std::int32_t> fanout = relations[r].own_fanout(hops - 1 - number);
      if (!fanout) continue;
      const Hop hop = hop_along(r, *fanout, random.at(number).at(r), hidden);
      find_rows(hop, r);
      draw(hop);
      // Hidden edges join seeds, and only another seed's nodes can have one of those again.
      keep(hop, r, hop.hidden_count > 0 && (number == 0 || options_.disjoint));
      Subgraph::Edges& edges = subgraph_.relations[r];
      if (options_.disjoint) {
        relabel_by_seed(r);
      } else {
        relabel(relations[r].source, std::span(edges.sources).last(edges.per_hop.back()));
      }
    }
    advance();
  }
  for (std::uint32_t r = 0; r < relations.size() && options_.induced; ++r) {
    if (!relations[r].fanout.empty()) induce(hop_along(r, kAllNeighbors, random, hidden), r);
  }
  return subgraph_;
}

Hop SubgraphSampler::hop_along(std::uint32_t r, std::int32_t fanout, Random random,
                               std::span<const std::uint64_t> hidden) const {
  const SamplerType* method = sampling_.method;
  if (method->weighted && graphs_[r].weight_sums.empty())
    method = method->replaces ? static_cast<const SamplerType*>(&kUniformReplace) : &kUniform;
  if (method == &kRecent || fanout <= 0) method = &kUniform;
  return make_hop(sampling_, graphs_, {r, fanout, method}, hidden, random);
}

/// With times, a row has only the edges that its seed sees.
void SubgraphSampler::find_rows(const Hop& hop, std::uint32_t r) {
  const Topology::Relation& relation = sampling_.topology.relations[r];
  const std::optional<Timing>& timing = sampling_.topology.timing;
  const Table& table = tables_[relation.target];
  const Subgraph::Nodes& nodes = subgraph_.tables[relation.target];
  const TimedRelation graph = TimedRelation::of(graphs_[r]);
  rows_.clear();
  for (std::size_t i = table.first; i < table.end; ++i) {
    if (i + kLookupsAhead < table.end)
      __builtin_prefetch(hop.offsets + nodes.ids[i + kLookupsAhead]);
    Row& row = rows_.emplace_back(hop.row(nodes.ids[i]));
    if (timing && graph.times) {
      const Time now = seed_times_[nodes.seeds[i]];
      const bool is_own = relation.referenced && table.reached[i] == now;
      row.degree = graph.past_of(row.node, is_own ? now : timing->horizon(now)).count;
      if (sampling_.method == &kRecent && row.degree > hop.fanout)
        row.neighbors += std::exchange(row.degree, hop.fanout) - hop.fanout;
    }
    // It only keys the draws from here on. Each seed has its own, and later nodes change none.
    if (options_.disjoint) row.node = static_cast<NodeId>(i);
  }
}

void SubgraphSampler::draw(const Hop& hop) {
  draw_offsets_.resize(rows_.size() + 1);
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < rows_.size(); ++i)
    draw_offsets_[i + 1] = static_cast<std::uint32_t>(total += room_for(hop, rows_[i]));
  check_subgraph_size(total);
  drawn_.resize(std::max(drawn_.size(), total));
  positions_.resize(options_.positions ? drawn_.size() : 0);
  std::uint32_t* const positions = options_.positions ? positions_.data() : nullptr;
  if (hop.uniform) {
    uniform_.draw(hop.random, rows_, draw_offsets_, drawn_, positions);
    return;
  }
  scales_.resize(drawn_.size());
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (i + kRowsAhead < rows_.size()) __builtin_prefetch(rows_[i + kRowsAhead].neighbors, 0, 2);
    const std::uint32_t first = draw_offsets_[i];
    draw_row(hop, rows_[i],
             {draw_offsets_[i + 1] - first, drawn_.data() + first, scales_.data() + first,
              positions ? positions + first : nullptr});
  }
}

/// Makes edges of the draws. Their sources are still the graph's ids.
void SubgraphSampler::keep(const Hop& hop, std::uint32_t r, bool may_hide) {
  auto& [offsets, sources, positions, per_hop] = subgraph_.relations[r];
  const std::uint32_t target = sampling_.topology.relations[r].target;
  const std::span nodes = std::span(subgraph_.tables[target].ids).subspan(tables_[target].first);
  const std::size_t before = sources.size();
  check_subgraph_size(before + draw_offsets_.back());
  const bool keeps_all = hop.uniform && !may_hide && !options_.positions;
  if (keeps_all) sources.insert(sources.end(), drawn_.data(), drawn_.data() + draw_offsets_.back());
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    for (std::uint32_t k = draw_offsets_[i]; k < draw_offsets_[i + 1] && !keeps_all; ++k) {
      if (drawn_[k] == kNoNode || (may_hide && hop.hides(nodes[i], drawn_[k]))) continue;
      sources.push_back(drawn_[k]);
      if (options_.positions)
        positions.push_back(rows_[i].neighbors - hop.neighbors + positions_[k]);
    }
    offsets.push_back(keeps_all ? before + draw_offsets_[i + 1] : sources.size());
  }
  per_hop.push_back(sources.size() - before);
}

/// About half of the sources are new, so no branch asks which.
void SubgraphSampler::relabel(std::uint32_t table, std::span<std::uint32_t> sources) {
  std::vector<NodeId>& ids = subgraph_.tables[table].ids;
  const std::span local_ids = tables_[table].local_ids;
  auto known = static_cast<std::uint32_t>(ids.size());
  ids.resize(known + sources.size());
  for (std::size_t e = 0; e < sources.size(); ++e) {
    if (e + 2 * kLookupsAhead < sources.size())
      __builtin_prefetch(&local_ids[sources[e + 2 * kLookupsAhead]], 1);
    std::uint32_t& local = local_ids[sources[e]];
    const std::uint32_t is_new = local == 0 ? 1 : 0;
    ids[known] = sources[e];
    known += is_new;
    local += is_new * known;
    sources[e] = local - 1;
  }
  ids.resize(known);
}

void SubgraphSampler::relabel_by_seed(std::uint32_t r) {
  const Topology::Relation& relation = sampling_.topology.relations[r];
  Subgraph::Edges& edges = subgraph_.relations[r];
  Subgraph::Nodes& nodes = subgraph_.tables[relation.source];
  Table& source = tables_[relation.source];
  const Table& target = tables_[relation.target];
  const std::span times = sampling_.topology.timing ? graphs_[r].times : std::span<const Time>();
  for (std::size_t i = target.first; i < target.end; ++i) {
    const std::uint32_t seed = subgraph_.tables[relation.target].seeds[i];
    for (std::uint32_t e = edges.offsets[i]; e < edges.offsets[i + 1]; ++e) {
      const auto [entry, is_new] =
          source.places.try_emplace(std::uint64_t{seed} << 32 | edges.sources[e], nodes.ids.size());
      if (is_new) {
        nodes.ids.push_back(edges.sources[e]);
        nodes.seeds.push_back(seed);
        source.reached.push_back(times.empty() ? target.reached[i] : times[edges.positions[e]]);
      }
      edges.sources[e] = entry->second;
    }
  }
}

void SubgraphSampler::induce(const Hop& hop, std::uint32_t r) {
  const Topology::Relation& relation = sampling_.topology.relations[r];
  const std::span local_ids = tables_[relation.source].local_ids;
  auto& [offsets, sources, positions, per_hop] = subgraph_.relations[r] = {{0}, {}, {}, {}};
  for (const NodeId node : subgraph_.tables[relation.target].ids) {
    for (EdgeOffset edge = hop.offsets[node]; edge < hop.offsets[node + std::size_t{1}]; ++edge) {
      const NodeId source = hop.neighbors[edge];
      if (local_ids[source] == 0 || hop.hides(node, source)) continue;
      sources.push_back(local_ids[source] - 1);
      if (options_.positions) positions.push_back(edge);
    }
    check_subgraph_size(sources.size());
    offsets.push_back(sources.size());
  }
}

}  // namespace millrace
