#pragma once

#include <numeric>

#include "tests/support/graphs.h"

namespace millrace {

/// A random graph with every kind of relation: between two types with features on its edges, within
/// one, without a reverse, and without an edge. Nothing leads to its tags.
struct TypedGraph {
  enum Examples : std::uint8_t { kOfNodes, kOfEdges, kOfLinks };
  enum Table : std::uint8_t { kShops, kUsers, kTags, kLoners, kPurchases };
  static constexpr std::uint32_t kBuys = 0;
  static constexpr NodeId kPurchaseCount = 400;

  TypedGraph(Examples examples, std::mt19937& generator) {
    topology = {{{"shops", false, 60, 7},
                 {"users", false, 150, 19},
                 {"tags", false, 30, 3},
                 {"loners", false, 5, 2},
                 {"buys", true, kPurchaseCount, 5}},
                {},
                {kUsers}};
    purchases = draw(kUsers, kShops, kPurchaseCount, generator);
    add_both("buys", kUsers, kShops, purchases);
    topology.relations[0].edge_table = topology.relations[1].edge_table = kPurchases;
    add_both("follows", kUsers, kUsers, draw(kUsers, kUsers, 500, generator));
    add("marks", kTags, kShops, draw(kTags, kShops, 90, generator));
    add("never", kLoners, kUsers, {});
    if (examples == kOfLinks) {
      topology.links = kBuys;
      topology.seeds = {kUsers, kShops};
    } else if (examples == kOfEdges) {
      topology.seeds = {kPurchases};
      for (const bool second : {false, true}) {
        Edges ends;
        for (const auto& [user, shop] : purchases)
          ends.emplace_back(second ? shop : user, ends.size());
        add(second ? "buys.target" : "buys.source", second ? kShops : kUsers, kPurchases, ends);
      }
    }
  }

  /// Gives the edges of all but the tags times below 100 days, and each user two dates.
  void add_times(Timing::Examples examples, std::mt19937& generator) {
    topology.timing = {.examples = examples, .cycles = 7};
    times.resize(relations.size());
    for (std::uint32_t r = 0; r < relations.size(); ++r) {
      Topology::Relation& relation = topology.relations[r];
      const std::vector<EdgeOffset>& offsets = relations[r].offsets;
      relation.timed = !topology.is_end(r) && relation.source != kTags;
      relation.max_degree = 0;
      for (std::size_t node = 0; node + 1 < offsets.size(); ++node) {
        const EdgeOffset degree = offsets[node + 1] - offsets[node];
        relation.max_degree = std::max(relation.max_degree, degree);
        std::vector<Time> row(relation.timed ? degree : 0);
        for (Time& time : row) time = draw_time(generator);
        std::ranges::sort(row);
        times[r].insert(times[r].end(), row.begin(), row.end());
      }
    }
    topology.tables[kUsers].dates = 2;
    topology.tables[kPurchases].hidden = 2;
    user_dates.resize(2 * topology.tables[kUsers].rows);
    for (Time& date : user_dates) date = draw_time(generator);
  }

  static Time draw_time(std::mt19937& generator) {
    return static_cast<Time>(generator() % 100) * kDay;
  }

  Dates dates() const {
    Dates all(topology.tables.size());
    all[kUsers] = user_dates;
    return all;
  }

  Graphs views() const {
    Graphs all;
    for (std::size_t r = 0; r < relations.size(); ++r) {
      all.push_back(relations[r].view());
      if (topology.relations[r].edge_table) all.back().edge_rows = edge_rows[r];
      if (!times.empty()) all.back().times = times[r];
    }
    return all;
  }

  using Edges = std::vector<std::pair<NodeId, NodeId>>;

  Topology topology;
  Edges purchases;
  std::vector<TestGraph> relations;
  std::vector<std::vector<std::uint32_t>> edge_rows;
  std::vector<std::vector<Time>> times;
  std::vector<Time> user_dates;

 private:
  Edges draw(Table source, Table target, std::size_t count, std::mt19937& generator) const {
    Edges edges(count);
    for (auto& [from, to] : edges) {
      from = generator() % topology.tables[source].rows;
      to = generator() % topology.tables[target].rows;
    }
    return edges;
  }

  void add(const std::string& name, Table source, Table target, const Edges& edges) {
    std::vector<std::uint32_t>& order = edge_rows.emplace_back(edges.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::uint32_t row) {
      return std::pair(edges[row].second, edges[row].first);
    });
    std::vector<std::vector<NodeId>> rows(topology.tables[target].rows);
    for (const std::uint32_t row : order) rows[edges[row].second].push_back(edges[row].first);
    TestGraph& graph = relations.emplace_back(rows);
    for (const std::uint32_t row : order)
      graph.weight_sums.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(row % 4)));
    sum_weights(graph.offsets, graph.weight_sums, {});
    topology.relations.push_back({name, source, target, {}, {}, edges.size(), name != "marks"});
  }

  void add_both(const std::string& name, Table source, Table target, Edges edges) {
    const auto first = static_cast<std::uint32_t>(relations.size());
    add(name, source, target, edges);
    for (auto& [from, to] : edges) std::swap(from, to);
    add("rev_" + name, target, source, edges);  // NOLINT(*-suspicious-call-argument)
    topology.relations[first].reverse = first + 1;
    topology.relations[first + 1].reverse = first;
  }
};

/// One batch's seeds in such a graph, and for links the edges that it hides.
struct TypedSeeds {
  static constexpr NodeId kCount = 24;

  explicit TypedSeeds(const TypedGraph& graph) : first(kCount) {
    std::iota(first.begin(), first.end(), 0);
    for (NodeId i = 0; i < kCount && graph.topology.timing; ++i) times.push_back(4 * kDay * i);
    if (!graph.topology.links) return;
    second = first;
    for (const auto& [user, shop] : graph.purchases) {
      if (user < kCount && shop < kCount)
        hidden.push_back(pair_key(user, shop + graph.topology.link_shift()));
    }
    std::ranges::sort(hidden);
  }

  std::size_t sample(Sampler& sampler, std::span<std::byte> slot, const BatchKey& key = {}) const {
    if (!times.empty())
      return sampler.sample_at(key, {first, times}, slot,
                               {second, std::span(times).first(second.size())});
    return sampler.sample(key, first, slot, hidden, second);
  }

  std::vector<NodeId> first;
  std::vector<NodeId> second;
  std::vector<std::uint64_t> hidden;
  std::vector<Time> times;
};

}  // namespace millrace
