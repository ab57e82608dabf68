#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "engine/graph/graph.h"
#include "importers/nodes/id_cells.h"

namespace millrace::importers {

/// The user's id of each node. Nodes are numbered from 0.
class NodeIds {
 public:
  NodeIds() = default;
  NodeIds(const NodeIds&) = delete;
  NodeIds& operator=(const NodeIds&) = delete;
  virtual ~NodeIds() = default;

  virtual std::uint64_t size() const = 0;
  virtual IdType type() const = 0;

  /// The nodes of a column's ids. Refuses an id that no node has, with its place.
  virtual void find(const Rows& rows, std::size_t column, std::span<NodeId> out) const = 0;

  /// Visits the ids of nodes 0, 1, 2 and so on: an integer, or else a name.
  virtual void for_each(const std::function<void(Integer, std::string_view name)>& visit) const = 0;
};

/// Node k has the id `first` + k. `why`, as in "x.npy has 100 rows", completes the refusal of any
/// other id.
std::unique_ptr<NodeIds> counted_ids(std::int64_t first, std::uint64_t count, std::string why,
                                     IdCells cells);

/// Node k has the id in row k of this column. Refuses an id that is there twice.
std::unique_ptr<NodeIds> listed_ids(const Table& table, std::size_t column, IdCells cells,
                                    const Work& work);

}  // namespace millrace::importers
