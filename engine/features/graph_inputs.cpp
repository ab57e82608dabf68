#include "engine/features/graph_inputs.h"

#include "engine/features/fit.h"

namespace millrace {

void add_neighbor_means(const Topology& topology, std::vector<Encoding>& encodings) {
  for (bool added = true; added;) {
    std::vector<const Topology::Relation*> largest(encodings.size());
    for (std::uint32_t r = 0; r < topology.relations.size(); ++r) {
      const Topology::Relation& relation = topology.relations[r];
      const Topology::Relation*& best = largest[relation.target];
      if (!topology.is_end(r) && !topology.has_links(r) &&
          encodings[relation.target].encoders.empty() &&
          !encodings[relation.source].encoders.empty() && relation.edges > (best ? best->edges : 0))
        best = &relation;
    }
    std::erase(largest, nullptr);
    for (const Topology::Relation* const relation : largest) {
      encodings[relation->target].encoders.push_back({.method = Encoder::kMean,
                                                      .width = encodings[relation->source].inputs(),
                                                      .relation = relation->name});
    }
    added = !largest.empty();
  }
}

void add_degrees(const Topology& topology, const TopologyParts& parts, bool to_all,
                 std::vector<Encoding>& encodings) {
  for (std::uint32_t table = 0; table < encodings.size(); ++table) {
    std::vector<Encoder>& encoders = encodings[table].encoders;
    const bool featureless =
        topology.typed() && std::ranges::all_of(encoders, [](const Encoder& encoder) {
          return encoder.reads_graph() || encoder.inputs() == 0;
        });
    if (topology.tables[table].of_edges || !(to_all || featureless)) continue;
    for (std::uint32_t r = 0; r < topology.relations.size() && !topology.timing; ++r) {
      if (topology.relations[r].target != table) continue;
      encoders.push_back(fit_degree(encodings[table], *parts.tables[table], *parts.relations[r]));
      encoders.back().relation = topology.relations[r].name;
    }
    if (encodings[table].inputs() == 0)
      encoders.push_back({.method = Encoder::kDegree, .from = {0}, .to = {1}});
  }
}

std::vector<std::uint32_t> encoding_order(const Topology& topology,
                                          const std::vector<Encoding>& encodings) {
  std::vector<std::uint32_t> order;
  std::vector<bool> done(encodings.size());
  const auto is_ready = [&](std::uint32_t table, const Encoder& encoder) {
    if (encoder.relation.empty()) return true;
    const auto relation =
        std::ranges::find(topology.relations, encoder.relation, &Topology::Relation::name);
    return relation != topology.relations.end() && relation->target == table &&
           (encoder.method != Encoder::kMean ||
            (done[relation->source] && encoder.width <= encodings[relation->source].inputs()));
  };
  for (std::size_t before = SIZE_MAX; std::exchange(before, order.size()) != order.size();) {
    for (std::uint32_t table = 0; table < encodings.size(); ++table) {
      if (done[table] ||
          !std::ranges::all_of(encodings[table].encoders, std::bind_front(is_ready, table)))
        continue;
      done[table] = true;
      order.push_back(table);
    }
  }
  return order;
}

Neighborhoods neighborhoods_of(const Topology& topology, std::uint32_t table, const Graphs& graphs,
                               const std::vector<RowTable>& inputs) {
  Neighborhoods found;
  for (std::size_t r = 0; r < graphs.size(); ++r) {
    const Topology::Relation& relation = topology.relations[r];
    if (relation.target == table) found[relation.name] = {graphs[r], inputs[relation.source]};
  }
  return found;
}

}  // namespace millrace
