#pragma once

#include <optional>
#include <vector>

#include "importers/nodes/numbering.h"

namespace millrace::importers {

/// Looks at all edges for signs that they are not what they were taken for: an undirected graph
/// that is stored once, or two kinds of thing that are each numbered for themselves.
class EdgeSurvey {
 public:
  EdgeSurvey(const EdgeSource& source, std::uint64_t nodes, int threads);

  /// Safe from the threads that the edges name.
  void add(const Edges& edges);

  /// Refuses what the flags have not settled.
  void check(const ImportOptions& options, Report& report) const;

  /// Refuses only ends that seem to be of two kinds.
  void check_kinds(Report& report) const;

  /// Whether the ends are named like two kinds of thing, and their ids do not show otherwise.
  bool finds_two_kinds() const;

  /// How many ids are at both ends of such edges.
  std::uint64_t shared_ids() const { return overlap().shared; }

 private:
  struct alignas(kCacheLine) WorkerStats {
    std::uint64_t rising = 0;
    std::uint64_t falling = 0;
    std::uint64_t loops = 0;
    NodeId last_src = 0;
    NodeId last_dst = 0;
  };

  struct Overlap {
    std::uint64_t sources = 0;
    std::uint64_t targets = 0;
    std::uint64_t shared = 0;
  };

  WorkerStats total() const;
  Overlap overlap() const;

  const EdgeSource* source_;
  std::vector<WorkerStats> stats_list_;
  /// The nodes at each end, if their names, or a rating and a time after them, hint at two kinds.
  std::optional<Bits> sources_;
  std::optional<Bits> targets_;
};

}  // namespace millrace::importers
