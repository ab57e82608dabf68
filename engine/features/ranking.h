#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>

#include "engine/dataset/dataset.h"
#include "engine/graph/graph.h"
#include "engine/sampling/batch.h"

namespace millrace {

struct CachePolicy;

/// A plain dataset's cache_by_POLICY.bin, if it has one. Refuses one of the wrong size, and the
/// lack of one for a policy that only GNNLab's tools compute.
std::optional<InputFile> open_ranking(const Dataset& dataset, const CachePolicy& policy);

/// Reads each of the dataset's rankings, and refuses the first that is wrong.
void check_rankings(const Dataset& dataset, const std::stop_token& stop);

// Both of these fill `ranks`, which is zeroed, with each row's place in its table from the hottest
// down.

/// Refuses a file that does not list each node once.
void read_ranking(const InputFile& file, std::span<std::uint32_t> ranks,
                  const std::stop_token& stop);

/// What a policy may judge by.
struct RankingInput {
  Graphs graphs;
  Topology topology;
  std::uint64_t seed = 0;
  /// Samples batches like the job's and shows each to the callback, on several threads at once.
  std::function<void(const std::function<void(const Batch&)>&)> presample;
  std::stop_token stop;
};

/// By table.
using Ranks = std::vector<std::span<std::uint32_t>>;

struct CachePolicy {
  std::string_view name;
  /// Null where only GNNLab's file can give the ranking.
  void (*rank)(const RankingInput&, const Ranks&);
};
/// The first is the default.
extern const std::array<CachePolicy, 6> kCachePolicies;

}  // namespace millrace
