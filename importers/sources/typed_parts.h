#pragma once

#include <string>
#include <vector>

#include "importers/report.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// A node type, a relation or a target. Of `parts` it has the share that is its own.
struct TypedPart {
  std::string name;
  std::string place = {};  ///< Where a schema describes it, if one does.
  ImportOptions options = {};
  Parts parts = {};
  Report report = {.accepted = options.accepted};

  /// Runs `step`, and puts this part's place and name before any refusal.
  auto attempt(const auto& step) const {
    try {
      return step();
    } catch (const Error& error) {
      if (place.empty() || error.kind() != Kind::kInvalid) throw;
      fail(Kind::kInvalid, "{}, in {}: {}", place, name, error.what());
    }
  }
};

struct NodeTypePart : TypedPart {
  bool is_open = false;  ///< Its nodes are also the ids that only edges and references name.
};

/// Its features and its rows' ids are those of its table of edges.
struct RelationPart : TypedPart {
  std::size_t source = 0;  ///< Places among the node types.
  std::size_t target = 0;
  bool reverse = true;
  bool has_table = false;
  /// For a reference, the table whose rows are the sources. `parts.edges.dst` is the column.
  std::optional<NodeTable> referrer = {};
};

struct TargetPart : TypedPart {
  bool on_edges = false;
  std::size_t owner = 0;  ///< A place among the node types, or among the relations.
};

/// Where each part of a typed dataset comes from. Only the starts of the files have been read.
struct TypedParts {
  std::vector<NodeTypePart> types;
  std::vector<RelationPart> relations;  ///< Without their reverses.
  std::vector<TargetPart> targets;
};

}  // namespace millrace::importers
