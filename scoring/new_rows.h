#pragma once

#include "engine/features/encode.h"
#include "scoring/held_model.h"

namespace millrace {

/// Puts an example's new nodes, or its new edge, into one worker's spare room, with their inputs
/// and the edges that lead to them. The model then reads them as it reads any other, and no other
/// node leads there.
class NewRows {
 public:
  struct Added {
    std::uint32_t table;
    NodeId node;
    Time time;
  };

  NewRows(const HeldModel& model, std::uint32_t worker);

  /// Starts an example, which may have two rows of each table.
  void clear();
  /// `entry` may have an id, features, neighbors and a time. The example is at `at`.
  NodeId add_node(std::uint32_t table, const RequestJson& entry, Time at);
  /// One of the edges that the model has labels for. Without times its ends see it, as they see a
  /// known one. A known end then has a copy here, unless it has too many edges for one to matter.
  NodeId add_edge(Link ends, const RequestJson* features, Time at);

  /// In the order in which they can be computed.
  std::span<const Added> added() const { return added_; }
  /// From when a row exists, whether it is new or not.
  Time time_of(std::uint32_t table, NodeId node) const;

 private:
  struct Edge {
    Time time = kAlways;
    NodeId source = 0;
    float weight = 1;
    std::uint32_t row = 0;  ///< In its relation's table.
  };
  /// By relation.
  using Edges = std::map<std::uint32_t, std::vector<Edge>>;

  NodeId next_row(std::uint32_t table) const;
  std::uint32_t relation_named(std::uint32_t table, const std::string& name) const;
  Edges read_neighbors(std::uint32_t table, const RequestJson* neighbors);
  void read_list(std::uint32_t r, const RequestJson& list, std::vector<Edge>& edges);
  Edge read_edge(std::uint32_t r, const RequestJson& neighbor);
  NodeId copy_of(std::uint32_t table, NodeId node);
  Link join(Link ends, NodeId edge);
  void add_edge_to(std::uint32_t r, Link ends, NodeId row);
  void replace_neighbor(std::uint32_t table, NodeId node, NodeId copy);
  void write_edges(const Added& node, const Edges& edges) const;
  void write_edges(std::uint32_t r, const Added& node, std::vector<Edge> edges) const;
  void store_inputs(const Added& row, std::span<float> inputs) const;
  void write_inputs(const Added& row, const RequestJson* features, bool is_example) const;

  const HeldModel* model_;
  std::uint32_t worker_;
  std::vector<RowEncoders> encoders_;  ///< By table.
  std::vector<Added> added_;
  std::vector<Edges> added_edges_;  ///< Of the nodes among those.
  std::uint32_t edges_ = 0;
};

}  // namespace millrace
