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

/// The user's id of each of a dataset's nodes.
class NodeNames {
 public:
  enum class Type : std::uint8_t { kSigned, kUnsigned, kText };

  explicit NodeNames(const Dataset& dataset);

  Type type() const { return type_; }
  importers::Integer number(NodeId node) const;
  std::string_view text(NodeId node) const;

  /// The nodes that a file lists, in its order: one for each row, or with `pairs` two. `options`
  /// has its columns and its text's layout.
  std::vector<NodeId> read_list(const std::string& file, bool pairs,
                                importers::ImportOptions options, const importers::Work& work,
                                const Warn& warn);

 private:
  void sort_ids();
  std::optional<NodeId> find(const importers::Cell& cell, char decimal_mark) const;
  void check_numbers(const std::string& file, const std::vector<NodeId>& nodes, bool pairs,
                     bool may_have_header, const Warn& warn) const;

  Path folder_;
  Path root_;
  std::uint64_t nodes_;
  Type type_ = Type::kSigned;
  std::int64_t first_ = 0;  ///< Without a file, node k has this id plus k.
  std::unique_ptr<Mapping> file_;
  std::vector<std::uint64_t> starts_;  ///< Of a text file's lines, and its end.
  std::vector<NodeId> by_id_;
};

}  // namespace millrace
