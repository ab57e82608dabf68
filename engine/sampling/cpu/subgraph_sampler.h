#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/huge_buffer.h"
#include "engine/sampling/cpu/uniform_draws.h"

namespace millrace {

/// The nodes and edges around some seeds, each in the order of the hop that found it.
struct Subgraph {
  struct Nodes {
    std::vector<NodeId> ids;
    std::vector<std::uint32_t> seeds;    ///< If it is disjoint, the seed that each belongs to.
    std::vector<std::uint32_t> per_hop;  ///< The seeds, and then the nodes that each hop added.
  };
  /// In CSC form, over the nodes that some hop drew for. Sources are places in `Nodes::ids`.
  struct Edges {
    std::vector<std::uint32_t> offsets;
    std::vector<std::uint32_t> sources;
    std::vector<EdgeOffset> positions;  ///< In the graph, if they were asked for.
    std::vector<std::uint32_t> per_hop;
  };

  std::vector<Nodes> tables;
  std::vector<Edges> relations;
};

struct SubgraphOptions {
  bool disjoint = false;   ///< Each seed has nodes of its own. With times it must.
  bool induced = false;    ///< It has every edge between its nodes. It cannot be disjoint too.
  bool positions = false;  ///< Fill `Edges::positions`.
};

/// Samples as PyG does: a hop draws only for the nodes that the one before it added, so a node's
/// neighbours are the same in every layer.
class SubgraphSampler {
 public:
  /// Each relation has a `fanout` of its own, or none to be left out.
  SubgraphSampler(Graphs graphs, Sampling sampling, SubgraphOptions options);

  /// Starts a subgraph.
  void clear();
  /// Returns its place among its table's nodes.
  std::uint32_t add_seed(std::uint32_t table, NodeId node, Time time);
  /// Grows the subgraph of those seeds. `hidden` is as for Sampler::sample.
  const Subgraph& sample(Random random, std::span<const std::uint64_t> hidden);

 private:
  struct Table {
    std::span<std::uint32_t> local_ids;  ///< For each node: its place plus one, or 0.
    /// In place of that if it is disjoint, by seed and node.
    boost::unordered_flat_map<std::uint64_t, std::uint32_t> places = {};
    std::vector<Time> reached = {};  ///< As in TimedRows.
    std::size_t first = 0;           ///< Of the nodes that this hop draws for.
    std::size_t end = 0;
  };

  Hop hop_along(std::uint32_t r, std::int32_t fanout, Random random,
                std::span<const std::uint64_t> hidden) const;
  void find_rows(const Hop& hop, std::uint32_t r);
  void draw(const Hop& hop);
  void keep(const Hop& hop, std::uint32_t r, bool may_hide);
  void relabel(std::uint32_t table, std::span<std::uint32_t> sources);
  void relabel_by_seed(std::uint32_t r);
  void induce(const Hop& hop, std::uint32_t r);

  Graphs graphs_;
  Sampling sampling_;
  SubgraphOptions options_;
  HugeBuffer local_ids_;
  std::vector<Table> tables_;
  std::vector<Time> seed_times_;
  Subgraph subgraph_;
  UniformDraws uniform_;
  // Of one hop along one relation.
  std::vector<Row> rows_;
  std::vector<std::uint32_t> draw_offsets_;
  std::vector<NodeId> drawn_;
  std::vector<std::uint32_t> positions_;
  std::vector<float> scales_;
};

}  // namespace millrace
