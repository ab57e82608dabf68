#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "engine/ranking/top_products.h"
#include "engine/sampling/undirected_links.h"
#include "engine/tasks/link_score.h"

namespace millrace {

/// The sources that a caller asks about at once.
constexpr std::size_t kSourcesAtOnce = 2048;

/// For each of some sources, its candidates.
using Candidates = std::vector<std::vector<Candidate>>;

/// Finds new links for sources, by a model and by the rules that one is held against.
struct Ranker {
  /// With a scorer, a source has at least so many candidates by their products, and as many from
  /// two hops away.
  static constexpr std::size_t kLeastCandidates = 100;
  /// A common neighbour with more neighbours than this says nothing, and is passed over.
  static constexpr std::size_t kLargestHub = 10'000;

  const UndirectedLinks* links = nullptr;  ///< None of these is suggested.
  std::vector<Link> also_known = {};       ///< Nor are these, which rise.
  std::vector<bool> exists = {};           ///< For each target. Empty if all do.
  int threads = 1;
  std::stop_token stop = {};
  /// If the one source is not in `links`: its own, numbered as those and rising.
  std::optional<std::span<const NodeId>> newcomer = {};

  struct Model {
    std::span<const float> targets;  ///< A row for each.
    std::size_t width = 0;
    /// What a scorer gives pairs, each end of which has its number in its own table. It may be
    /// null.
    std::function<std::vector<float>(std::span<const Link>)> scorer = {};
  };

  /// Enough to choose the best `count` from, for sources that have these `rows`.
  Candidates by_model(const Model& model, std::span<const NodeId> sources,
                      std::span<const float* const> rows, std::size_t count) const;
  // These two are the best `count`, in order.
  Candidates by_popularity(std::span<const NodeId> sources, std::size_t count) const;
  Candidates by_adamic_adar(std::span<const NodeId> sources, std::size_t count) const;

  bool may_suggest(NodeId source, NodeId target) const;

  /// The most that a call takes, for so many sources of a graph of so many nodes.
  static std::uint64_t bytes_needed(std::uint64_t sources, std::uint64_t count, std::uint64_t nodes,
                                    int threads) {
    return sources * 2 * std::max(2 * count, kLeastCandidates) * 4 * sizeof(Candidate) +
           nodes * threads * (sizeof(float) + 2 * sizeof(Candidate));
  }
};

/// Moves the best `count` to the front, in order, and returns those. Of equal ones, the one with
/// the lower number is the better.
std::span<const Candidate> best_of(std::vector<Candidate>& candidates, const LinkScore& score,
                                   std::size_t count);

/// Sums over sources: recall and NDCG at 10 and at 20, as in Metric, and then recall at each
/// length.
struct RankingSums {
  static constexpr std::size_t kLength = 20;

  static constexpr std::size_t kMetrics = 4;

  std::array<double, kMetrics + kLength> sums{};

  /// `wanted` has the source's new targets, which rise.
  void add(std::span<const Candidate> ranked, std::span<const NodeId> wanted);
  Metrics means(std::uint64_t sources) const;
  std::vector<double> recalls(std::uint64_t sources) const;
};

}  // namespace millrace
