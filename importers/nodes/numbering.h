#pragma once

#include <memory>

#include "importers/io/spool.h"
#include "importers/nodes/edge_reader.h"
#include "importers/nodes/gathered_ids.h"
#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// A column that names nodes: one end of some edges, or a reference.
struct Mention {
  TablePtr table;
  std::size_t column = 0;
  /// Set if a cell may name no node, by being empty or one of these words.
  const std::vector<std::string>* blanks = nullptr;
};

/// What the rest of a typed dataset says of one type's nodes.
struct TypeScope {
  std::string name;
  bool is_open = false;  ///< An id that none of the type's own tables has is one more node.
  std::vector<Mention> mentions = {};
  std::vector<const NodeTable*> labelled = {};  ///< Its targets' tables.
  std::size_t types = 1;                        ///< That share the memory.
};

/// The tables that say something of their nodes, as a list of a split's nodes does not.
std::vector<const NodeTable*> node_tables(const Parts& parts);

/// Settles which nodes there are, and then gives the parts' rows in terms of them.
///
/// If any part has a row for each node and no ids, as an array has, those rows are the nodes.
/// Otherwise the nodes are all the ids that the edges, features and labels mention. The edges must
/// then be read before any can be numbered, and wait in a spool.
class Numbering {
 public:
  /// With `type`, the nodes are those of one type, and `parts` has no edges.
  Numbering(const Parts& parts, const ImportOptions& options, const Work& work, Report& report,
            std::optional<TypeScope> type = {});

  /// The number of nodes, if it is known before the edges are read.
  std::optional<std::uint64_t> known_size() const;

  /// Gathers the ids, if that is needed. Call it before any function below.
  void settle(const Path& scratch_file);

  /// From now on, tables have no ids, and row k is about `nodes[k]`. Empty stands for node k.
  void reorder(std::span<const NodeId> nodes) { node_of_row_ = nodes; }

  const NodeIds& ids() const { return *ids_; }

  /// Exact if the edges have been read.
  std::uint64_t expected_edges() const;

  /// Visits every edge, on several threads. For use once.
  void for_each_edge(const EdgeVisit& visit);

  /// The nodes at one end of some edges, whose source has this `rows_from`. Safe from any thread.
  void find_ends(const Rows& rows, std::size_t column, std::optional<std::int64_t> rows_from,
                 std::span<NodeId> out);

  /// After the last edge, looks for signs that rows without ids are off by one.
  void check_ends() const;

  /// Copies the cells of the first column that name a node to `filled`, and returns their rows.
  std::vector<std::uint32_t> keep_filled(const Rows& rows, const std::vector<std::string>& blanks,
                                         Rows& filled) const;

  using NodeVisit = std::function<void(const Rows&, std::span<const NodeId> nodes)>;

  /// Visits the table's `columns`, with the node of each row. Refuses a node that has two rows,
  /// unless it `may_repeat`, and a table without ids that lacks a row for each node. Returns the
  /// number of rows.
  std::uint64_t for_each_node(const NodeTable& nodes, std::vector<std::size_t> columns, Order order,
                              const NodeVisit& visit, bool may_repeat = false) const;

 private:
  std::vector<const NodeTable*> tables() const;
  std::vector<const Field*> id_fields() const;
  std::optional<Stated> count_rows() const;
  void refuse_doubtful_header() const;
  void start_gathering();
  void gather(const Path& scratch_file);
  void spool_edges(const Path& scratch_file);
  void gather_mentions();
  void gather_table(const NodeTable& nodes, const GatheredIds::Extent& of_edges);
  void ask_about_unmatched(const NodeTable& nodes, std::uint64_t rows, std::uint64_t matched,
                           const GatheredIds::Extent& of_edges) const;
  std::span<const NodeId> reordered(const Rows& rows, std::span<const NodeId> nodes) const;
  bool assumes_row_ids() const;
  void refuse_ids_from_one() const;

  const Parts* parts_;
  const ImportOptions* options_;
  const Work* work_;
  Report* report_;
  std::optional<TypeScope> type_;
  IdCells cells_;
  std::unique_ptr<NodeIds> ids_;
  /// Each node's own number, counted from 0 and from 1, for parts that refer to rows.
  std::array<std::unique_ptr<NodeIds>, 2> rows_;
  std::span<const NodeId> node_of_row_;
  GatheredIds* gathered_ = nullptr;  ///< `ids_`, if they are gathered.
  std::atomic<bool> first_has_edge_ = false;
  std::atomic<bool> last_has_edge_ = false;
  std::optional<Spool> spool_;
  Spool::Pile spooled_;
};

}  // namespace millrace::importers
