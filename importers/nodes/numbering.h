#pragma once

#include <memory>

#include "importers/io/spool.h"
#include "importers/nodes/gathered_ids.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// Some edges, between nodes.
struct Edges {
  int thread = 0;
  std::span<const NodeId> src;
  std::span<const NodeId> dst;
  std::span<const float> weights;  ///< Empty if the source has none.
};

/// Settles which nodes there are, and then gives the parts' rows in terms of them.
///
/// If any part has a row for each node and no ids, as an array has, those rows are the nodes.
/// Otherwise the nodes are all the ids that the edges, features and labels mention. The edges must
/// then be read before any can be numbered, and wait in a spool.
class Numbering {
 public:
  Numbering(const Parts& parts, const ImportOptions& options, const Work& work, Report& report);

  /// The number of nodes, if it is known before the edges are read.
  std::optional<std::uint64_t> known_size() const;

  /// Gathers the ids, if that is needed. Call it before any function below.
  void settle(const Path& scratch_file);

  const NodeIds& ids() const { return *ids_; }

  /// Exact if the edges have been read.
  std::uint64_t expected_edges() const;

  /// Visits every edge, on several threads. For use once.
  void for_each_edge(const std::function<void(const Edges&)>& visit);

  using NodeVisit = std::function<void(const Rows&, std::span<const NodeId> nodes)>;

  /// Visits the table's `columns`, with the node of each row. Refuses a node that has two rows,
  /// unless it `may_repeat`, and a table without ids that lacks a row for each node. Returns the
  /// number of rows.
  std::uint64_t for_each_node(const NodeTable& nodes, std::vector<std::size_t> columns, Order order,
                              const NodeVisit& visit, bool may_repeat = false) const;

 private:
  using Translate = std::function<void(const Rows&, std::size_t column, std::span<NodeId>)>;

  std::optional<Stated> count_rows() const;
  void read_edges(const Translate& translate,
                  const std::function<void(int, std::span<std::uint32_t>)>& visit);
  void check_edge_count() const;
  void refuse_doubtful_header() const;
  void gather(const Path& scratch_file);
  void gather_table(const NodeTable& nodes, const GatheredIds::Extent& of_edges);
  void ask_about_unmatched(const NodeTable& nodes, std::uint64_t rows, std::uint64_t matched,
                           const GatheredIds::Extent& of_edges) const;
  bool assumes_row_ids() const;
  void refuse_ids_from_one() const;

  const Parts* parts_;
  const ImportOptions* options_;
  const Work* work_;
  Report* report_;
  std::unique_ptr<NodeIds> ids_;
  std::unique_ptr<NodeIds> rows_;       ///< Each node's own number, for parts that refer to rows.
  std::unique_ptr<NodeIds> edge_rows_;  ///< The same, counted from where the edges count.
  GatheredIds* gathered_ = nullptr;     ///< `ids_`, if they are gathered.
  std::optional<Spool> spool_;
  Spool::Pile spooled_;
};

}  // namespace millrace::importers
