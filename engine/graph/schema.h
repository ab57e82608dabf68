#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/graph/time.h"

namespace millrace {

constexpr std::size_t kMaxNodeTypes = 100;
constexpr std::size_t kMaxRelations = 400;  ///< Reverses count.
constexpr std::size_t kMaxTargets = 100;
constexpr std::size_t kLongestName = 200;  ///< In bytes.

/// A graph's node types and relations. A plain graph has one of each, with no names.
struct Schema {
  /// A node type, or the rows that a relation's edges were read from.
  struct Table {
    std::string name;
    std::optional<std::uint32_t> edges_of = {};  ///< That relation.
    bool timed = false;                          ///< Each row has a time, from which on it exists.

    bool operator==(const Table&) const = default;
  };

  /// Messages go from its source to its target, which are places in `tables`.
  struct Relation {
    std::string name;
    std::uint32_t source = 0;
    std::uint32_t target = 0;
    /// The relation with the same edges turned round. An undirected one is its own.
    std::optional<std::uint32_t> reverse = {};
    /// The table that has a row for each edge. A relation and its reverse share one.
    std::optional<std::uint32_t> edge_table = {};
    bool timed = false;      ///< Its edges have times of their own.
    bool reference = false;  ///< It leads from each row to the node that one of its cells names.

    bool operator==(const Relation&) const = default;
  };

  /// Labels and splits for the rows of a table.
  struct Target {
    std::string name;
    std::uint32_t table = 0;
    bool timed = false;  ///< Its examples are rows at times of their own, and a row may be in many.

    bool operator==(const Target&) const = default;
  };

  std::vector<Table> tables{1};  ///< The node types come first.
  std::vector<Relation> relations{1};
  std::vector<Target> targets{1};
  std::optional<TimeSpan> times = {};  ///< If anything has a time.

  bool operator==(const Schema&) const = default;

  bool typed() const { return !tables.front().name.empty(); }
  /// Whether the relation stores the time from which each edge shows its source.
  bool has_edge_times(std::size_t relation) const {
    return relations[relation].timed || tables[relations[relation].source].timed;
  }
};

}  // namespace millrace
