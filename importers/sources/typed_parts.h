#pragma once

#include <string>
#include <vector>

#include "importers/report.h"
#include "importers/schema.h"
#include "importers/sources/parts.h"

namespace millrace::importers {

/// A node type, a relation or a target. Of `parts` it has the share that is its own.
struct TypedPart {
  std::string name;
  std::string place = {};  ///< Where a schema describes it, if one does.
  ImportOptions options = {};
  Parts parts = {};
  Report report = {.accepted = options.accepted};
  /// For a node type, the reference among the relations that gives each row its time. For a
  /// relation, the end that does: 0 for the source, and 1 for the target.
  std::optional<std::size_t> time_from = {};

  /// Whether it has times of its own.
  bool is_timed() const { return parts.times || time_from; }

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

/// The events that a target is made from, and whose they are.
struct EventSource {
  Forecast forecast;
  bool on_edges = false;
  std::size_t place = 0;                     ///< Among the node types, or among the relations.
  std::vector<std::size_t> references = {};  ///< Of that type, among the relations.
  bool by_source = false;                    ///< The ends of that relation.
  bool by_target = false;
};

struct TargetPart : TypedPart {
  bool on_edges = false;
  std::size_t owner = 0;  ///< A place among the node types, or among the relations.
  std::optional<EventSource> events = {};
  /// For a label in SQL, the table and the columns that it is computed from.
  NodeTable expression_rows = {};
  std::vector<std::size_t> expression_columns = {};
  /// The features of its edges that hold some target's answer.
  std::vector<std::string> hidden_columns = {};

  /// Whether its examples are not its owner's rows, but have times of their own.
  bool has_examples() const { return parts.times || events; }
};

/// Where each part of a typed dataset comes from. Only the starts of the files have been read.
struct TypedParts {
  std::vector<NodeTypePart> types;
  std::vector<RelationPart> relations;  ///< Without their reverses.
  std::vector<TargetPart> targets;
  std::optional<TimeUnit> time_unit;  ///< If anything has times.

  /// Whether its edges, or the nodes at either end, have times.
  bool has_times(const RelationPart& relation) const {
    return relation.is_timed() || types[relation.source].is_timed() ||
           types[relation.target].is_timed();
  }

  const TypedPart& part_of(const EventSource& events) const {
    if (events.on_edges) return relations[events.place];
    return types[events.place];
  }
};

}  // namespace millrace::importers
