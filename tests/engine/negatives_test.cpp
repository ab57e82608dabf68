#include <numeric>
#include <random>
#include <set>

#include "engine/sampling/negatives.h"
#include "tests/support/errors.h"
#include "tests/support/graphs.h"

namespace millrace {
namespace {

constexpr NodeId kLinkNodes = 600;

/// Every third node, so that numbers do not tell the kinds apart.
bool is_item(NodeId node) {
  return node % 3 == 1;
}

/// A link job's edges, with a tenth held out for each of validation and the test.
struct SplitGraph {
  SplitGraph(const std::vector<Link>& links, NodeId nodes, bool undirected)
      : graph({}), keys(nodes), sides(nodes) {
    std::vector<std::vector<NodeId>> rows(nodes);
    for (const auto [source, target] : links) {
      rows[target].push_back(source);
      if (undirected) rows[source].push_back(target);
      edges.insert(pair_key(source, target));
    }
    graph = TestGraph(rows);
    std::iota(keys.begin(), keys.end(), 7);
    find_sides(graph.view(), sides, {});
    held = hold_out_edges({0.8, 0.1, 0.1}, 1, keys, {graph.offsets, graph.neighbors}, {});
    graph.neighbors.resize(graph.offsets.back());
  }

  /// The false pairs of a split, three for each true one, in batches of that size.
  std::vector<Link> false_pairs(Split split, std::uint64_t batch_size) const {
    const LinkSplits splits{graph.view(), {held[0], held[1]}};
    const Negatives negatives(splits, keys, sides);
    const Random random(2, Purpose::kNegatives);
    const Permutation order(splits.size(split), random);
    std::vector<Link> found;
    for (std::uint64_t first = 0; first < splits.size(split); first += batch_size) {
      std::vector<Link> pairs;
      for (std::uint64_t i = first; i < std::min(first + batch_size, splits.size(split)); ++i)
        pairs.push_back(splits.at(split, order[i]));
      const std::ptrdiff_t links = std::ssize(pairs);
      negatives.add(split, 3, random.at(first), pairs);
      found.insert(found.end(), pairs.begin() + links, pairs.end());
    }
    EXPECT_EQ(found.size(), 3 * splits.size(split));
    EXPECT_EQ(std::ranges::count_if(found,
                                    [&](Link pair) {
                                      return pair.source == pair.target ||
                                             edges.contains(pair_key(pair.source, pair.target));
                                    }),
              0);
    return found;
  }

  TestGraph graph;
  std::vector<std::uint32_t> keys;
  std::vector<Side> sides;
  HeldOut held;
  std::set<std::uint64_t> edges;
};

/// From users to items, within each of `parts` runs of nodes. `strays` of them join two users.
std::vector<Link> purchases(NodeId parts, std::size_t strays) {
  std::mt19937 generator(parts);
  const NodeId size = kLinkNodes / parts;
  std::vector<Link> links;
  while (links.size() < 4000) {
    const NodeId first = generator() % parts * size;
    const Link link{static_cast<NodeId>(first + generator() % size),
                    static_cast<NodeId>(first + generator() % size)};
    if (!is_item(link.source) && is_item(link.target) == (links.size() >= strays))
      links.push_back(link);
  }
  return links;
}

template <class Test>
double share_of(const std::vector<Link>& pairs, const Test& test) {
  return static_cast<double>(std::ranges::count_if(pairs, test)) /
         static_cast<double>(pairs.size());
}

TEST(FalsePairs, AreNoEdgesAndJoinTheKindsOfNodeThatEdgesDo) {
  for (const bool undirected : {false, true}) {
    for (const auto& [parts, strays] : {std::pair(1, 0), {4, 0}, {1, 200}, {4, 200}}) {
      const SplitGraph job(purchases(parts, strays), kLinkNodes, undirected);
      for (const Split split : kSplits) {
        for (const std::uint64_t batch_size : {1, 200}) {
          const double mixed = share_of(job.false_pairs(split, batch_size), [](Link pair) {
            return is_item(pair.source) != is_item(pair.target);
          });
          EXPECT_NEAR(mixed, 1 - strays / 4000.0, strays > 0 ? 0.03 : 0)
              << undirected << ", " << parts << " parts, split " << int{split};
        }
      }
    }
  }
}

TEST(FalsePairs, StayInTheirComponent) {
  const SplitGraph job(purchases(4, 0), kLinkNodes, /*undirected=*/true);
  EXPECT_GT(share_of(job.false_pairs(kTestSplit, 200),
                     [](Link pair) { return pair.source / 150 == pair.target / 150; }),
            0.99);
}

TEST(FalsePairs, OfTheTestAreNeverTrainedOn) {
  const SplitGraph job(purchases(1, 0), kLinkNodes, /*undirected=*/true);
  std::set<std::uint64_t> trained;
  for (const auto [source, target] : job.false_pairs(kTrainSplit, 200))
    trained.insert(pair_key(source, target));
  for (const auto [source, target] : job.false_pairs(kTestSplit, 200))
    ASSERT_FALSE(trained.contains(pair_key(source, target)));
}

TEST(FalsePairs, AreFoundWhileOneIsLeftAndThenTheGraphIsRefused) {
  std::vector<Link> links;
  for (NodeId target = 1; target < 40; ++target) {
    for (NodeId source = 0; source < target; ++source) links.push_back({source, target});
  }
  const SplitGraph complete(links, 40, /*undirected=*/false);
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { complete.false_pairs(kTestSplit, 8); },
                     {"every two of the 40"}));
  links.erase(links.begin() + 500);
  EXPECT_FALSE(SplitGraph(links, 40, /*undirected=*/false).false_pairs(kTestSplit, 8).empty());
}

}  // namespace
}  // namespace millrace
