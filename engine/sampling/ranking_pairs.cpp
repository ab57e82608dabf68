#include "engine/sampling/ranking_pairs.h"

#include <algorithm>
#include <cmath>

#include "engine/sampling/batch.h"
#include "engine/sampling/pair_features.h"

namespace millrace {
namespace {

constexpr std::uint64_t kTriesForATarget = 8;

NodeId any_target(const UndirectedLinks& links, Random random) {
  return links.shift() + random.below(static_cast<std::uint32_t>(links.nodes() - links.shift()));
}

/// A walk from the link's source that does not begin with the link. It stays there if it cannot.
NodeId near_target(const UndirectedLinks& links, Link link, Random random) {
  const std::span first = links.of(link.source);
  if (first.size() < 2) return link.source;
  NodeId node = first[random.at(0).below(first.size() - 1)];
  if (node == link.target) node = first.back();
  for (std::uint64_t hop = 1; hop < (links.shift() > 0 ? 3U : 2U); ++hop)
    node = links.of(node)[random.at(hop).below(links.of(node).size())];
  return node;
}

void add_negatives(const UndirectedLinks& links, std::size_t count, std::uint64_t each, bool near,
                   Random random, std::vector<Link>& pairs) {
  for (std::uint64_t i = 0; i < count * each; ++i) {
    const Link link = pairs[i % count];
    Link pair = link;
    for (std::uint64_t turn = near ? 0 : kTriesForATarget; turn < 2 * kTriesForATarget; ++turn) {
      const Random draw = random.at(i).at(turn);
      pair.target =
          turn < kTriesForATarget ? near_target(links, link, draw) : any_target(links, draw);
      if (!links.knows(pair)) break;
    }
    pairs.push_back(pair);
  }
}

}  // namespace

void add_uniform_negatives(const UndirectedLinks& links, std::size_t count, std::uint64_t each,
                           Random random, std::vector<Link>& pairs) {
  add_negatives(links, count, each, /*near=*/false, random, pairs);
}

void add_hard_negatives(const UndirectedLinks& links, std::size_t count, std::uint64_t each,
                        Random random, std::vector<Link>& pairs) {
  add_negatives(links, count, each, /*near=*/true, random, pairs);
}

std::vector<NodeId> shared_negatives(NodeId first, std::uint64_t targets, std::uint64_t count,
                                     Random random) {
  const Permutation order(targets, random);
  std::vector<NodeId> nodes(count);
  for (std::size_t i = 0; i < count; ++i) nodes[i] = first + static_cast<NodeId>(order[i]);
  std::ranges::sort(nodes);
  return nodes;
}

void add_scorer_examples(const UndirectedLinks& links, std::span<const Link> pairs, Random random,
                         std::span<std::byte> slot) {
  constexpr float kNeverTrue = 1e4;  // The offset of a draw that is no false pair.
  const std::size_t count = std::min<std::size_t>(pairs.size(), kScorerLinks);
  const std::uint64_t width = PairFeatures::width({});
  BatchWriter writer(slot);
  const std::span offsets =
      writer.add_table(BatchArray::kPairOffsets, count * (1 + kScorerNegatives));
  const std::span rows = writer.add_table(BatchArray::kPairFeatures, offsets.size() * width);
  PairFeatures features({}, {links.graph()});
  for (std::size_t i = 0; i < count; ++i) {
    const Link link = pairs[i];
    const auto degree = static_cast<double>(std::max<std::size_t>(1, links.of(link.source).size()));
    for (std::uint64_t turn = 0; turn <= kScorerNegatives; ++turn) {
      const Random draw = random.at(i).at(turn);
      Link pair = link;
      if (turn > 0)
        pair.target = turn % 2 == 0 ? near_target(links, link, draw) : any_target(links, draw);
      const std::size_t row = turn * count + i;
      const double allocation = features.write(pair, 0, &rows[row * width], link.target);
      // A walk ends at a node as often as the index of resource allocation says.
      const double chance =
          allocation / std::max(1.0, degree - 1) + 1 / static_cast<double>(links.nodes());
      offsets[row] = turn > 0 && links.knows(pair)
                         ? kNeverTrue
                         : static_cast<float>(std::log(degree * chance * kScorerNegatives / 2));
    }
  }
}

}  // namespace millrace
