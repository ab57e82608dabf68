#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>

#include "base/file.h"
#include "engine/graph/graph.h"
#include "engine/sampling/batch.h"

namespace millrace {

struct CachePolicy;

/// The dataset's cache_by_POLICY.bin, if it has one. Refuses one of the wrong size, and the lack of
/// one for a policy that only GNNLab's tools compute.
std::optional<InputFile> open_ranking(const Path& dataset, const CachePolicy& policy,
                                      std::uint64_t nodes, const Path& root = {});

/// Reads each of the dataset's rankings, and refuses the first that is wrong.
void check_rankings(const Path& dataset, std::uint64_t nodes, const std::stop_token& stop);

// Both of these fill `ranks`, which is zeroed, with each node's place from the hottest down.

/// Refuses a file that does not list each node once.
void read_ranking(const InputFile& file, std::span<std::uint32_t> ranks,
                  const std::stop_token& stop);

/// What a policy may judge by.
struct RankingInput {
  Graph graph;
  std::uint64_t seed = 0;
  /// Samples batches like the job's and shows each to the callback, on several threads at once.
  std::function<void(const std::function<void(const Batch&)>&)> presample;
  std::stop_token stop;
};

struct CachePolicy {
  std::string_view name;
  /// Null where only GNNLab's file can give the ranking.
  void (*rank)(const RankingInput&, std::span<std::uint32_t>);
};
/// The first is the default.
extern const std::array<CachePolicy, 6> kCachePolicies;

}  // namespace millrace
