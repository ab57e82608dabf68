#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/dataset/dataset.h"
#include "engine/graph/graph.h"
#include "importers/options.h"
#include "importers/tables/table.h"
#include "shm/segment.h"

namespace millrace {

struct NodeList {
  std::vector<NodeId> nodes;     ///< One for each row, or two for a pair.
  std::vector<Time> times = {};  ///< One for each row, or none.
};

/// The user's id of each of a dataset's nodes.
class NodeNames {
 public:
  enum class Type : std::uint8_t { kSigned, kUnsigned, kText };

  /// `type` is that of a typed dataset's table.
  explicit NodeNames(const Dataset& dataset, std::string type = {});

  Type type() const { return type_; }
  importers::Integer number(NodeId node) const;
  std::string_view text(NodeId node) const;

  /// Prepares `find`. With `copies`, no later change to the file of ids matters.
  void sort_ids(bool copies = false);
  std::optional<NodeId> find(const importers::Cell& cell, char decimal_mark) const;

  /// The nodes that a file lists, in its order: one for each row. With `targets`, which may be
  /// these, a row is a pair, and its second node is of those. `options` has the file's columns and
  /// its text's layout. With a `unit`, it also reads any column of times.
  NodeList read_list(const std::string& file, NodeNames* targets, std::optional<TimeUnit> unit,
                     importers::ImportOptions options, const importers::Work& work,
                     const Warn& warn);

 private:
  NodeId require(const importers::Rows& rows, std::size_t row, std::size_t column,
                 bool may_be_header) const;
  void check_numbers(const std::string& file, const std::vector<NodeId>& nodes,
                     const NodeNames* targets, bool may_have_header, const Warn& warn) const;

  Path folder_;
  Path root_;
  std::string type_name_;
  std::uint64_t nodes_;
  Type type_ = Type::kSigned;
  std::int64_t first_ = 0;  ///< Without a file, node k has this id plus k.
  std::unique_ptr<Mapping> file_;
  std::vector<std::uint64_t> starts_;  ///< Of a text file's lines, and its end.
  std::vector<NodeId> by_id_;
};

}  // namespace millrace
