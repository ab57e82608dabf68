#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "engine/graph/time.h"
#include "importers/nodes/numbering.h"
#include "importers/sources/typed_parts.h"
#include "importers/tables/time_cells.h"

namespace millrace::importers {

/// What tells the times of a relation's edges.
struct EdgeTimes {
  std::span<const Time> sources = {};  ///< Of the nodes at that end. Empty if they have none.
  std::span<const Time> targets = {};
  const InputFile* own = nullptr;  ///< Of each row of the edges' file.

  bool any() const { return own != nullptr || !sources.empty() || !targets.empty(); }

  /// When each came to exist: the latest of its own time and those of its ends.
  std::vector<Time> of(const Edges& edges) const;
};

/// Reads the times of a typed dataset's nodes and edges, and holds 8 bytes for each node with one.
class DatasetTimes {
 public:
  /// `numberings` has one for each node type.
  DatasetTimes(TypedParts& typed, TimeUnit unit, std::vector<Numbering*> numberings, Path scratch,
               const Work& work);

  TimeUnit unit() const { return unit_; }
  Numbering& numbering(std::size_t type) const { return *numberings_[type]; }
  std::uint64_t bytes() const;

  /// Empty for a type without times.
  std::span<const Time> of_type(std::size_t type) const { return types_[type]; }
  EdgeTimes of_relation(std::size_t relation) const;

  /// Asks if a few of the events lie far from the rest, as a mistyped year does. The windows
  /// between would seem to be without events.
  void ask_about_strays(const EventSource& events, TimeRange range, Report& report) const;

 private:
  void read_type(std::size_t type, std::vector<std::size_t>& chain);
  void inherit(std::size_t type, const RelationPart& reference);
  void date_nodes_without_rows(std::size_t type);
  void read_relation(std::size_t place);
  Time offset_of(const TypedPart& part) const;

  TypedParts* typed_;
  TimeUnit unit_;
  std::vector<Numbering*> numberings_;
  Path scratch_;
  const Work* work_;
  std::vector<std::vector<Time>> types_;
  std::deque<std::optional<InputFile>> relations_;
};

/// Adds the range to a part's summary, and warns of times that are still to come.
void note_range(TimeRange range, TimeUnit unit, Report& report);

}  // namespace millrace::importers
