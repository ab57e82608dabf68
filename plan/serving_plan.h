#pragma once

#include "plan/prediction_plan.h"

namespace millrace {

/// The most neighbours that the new nodes of one example have, along all relations.
constexpr std::uint32_t kMostNewEdges = 10'000;
/// The most suggestions for one source, on request.
constexpr std::uint32_t kMostServedSuggestions = 1000;
/// The most values of an answer. A suggestion has four.
constexpr std::uint64_t kMostAnsweredValues = 300'000;
/// With times, suggestions at another time than the latest compute every target's row anew. These
/// are the most targets and links for which a request may ask that.
constexpr std::uint64_t kMostTargetsAtAnyTime = 10'000;
constexpr std::uint64_t kMostLinksAtAnyTime = 1'000'000;

/// Room past the end of each of a dataset's arrays, where workers put the nodes of a request.
///
/// A worker has two rows of each table, for the two ends of a pair. In a CSC a third row follows,
/// which spans the edges that those two leave unused. A table of edges then has rows for the
/// features of all the workers' new edges.
struct SpareRoom {
  static constexpr std::uint32_t kRowsEach = 3;
  /// A labelled edge is one more for each of its ends.
  static constexpr std::uint32_t kEdgesEach = kMostNewEdges + 2;

  std::uint64_t workers = 0;

  bool any() const { return workers > 0; }
  std::uint64_t nodes() const { return workers * kRowsEach; }
  std::uint64_t edges() const { return workers * kEdgesEach; }
  std::uint64_t rows_of(const Topology::Table& table) const {
    return nodes() + (table.of_edges ? edges() : 0);
  }
  /// Enough for any of a relation's arrays.
  std::uint64_t graph_bytes() const { return edges() * sizeof(Time); }
};

struct ServingPlan {
  SpareRoom spare;
  BatchBounds bounds;          ///< Of a worker's batches.
  std::uint64_t examples = 1;  ///< In one of those.
  std::vector<PlanItem> items = {};
};

/// Also lets a new node have more edges than the task's graph has, where its batches allow that.
/// Throws Error{Kind::kNoRoom} if the model does not fit.
ServingPlan plan_serving(PredictionTask& task, int workers, const MemoryBudget& budget);

}  // namespace millrace
