#include "engine/sampling/negatives.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

/// The tries that each way of finding a false pair gets.
constexpr std::uint64_t kTries = 32;

/// The `words` that equal `word` above their lowest `free_bits`.
std::span<const std::uint64_t> words_like(std::span<const std::uint64_t> words, std::uint64_t word,
                                          int free_bits) {
  return std::ranges::equal_range(words, word >> free_bits, {},
                                  [&](std::uint64_t each) { return each >> free_bits; });
}

}  // namespace

std::uint64_t LinkSplits::size(Split split) const {
  return split == kTrainSplit ? training.neighbors.size() : held_out.at(split - 1).size();
}

Link LinkSplits::at(Split split, std::uint64_t place) const {
  if (split != kTrainSplit) return held_out.at(split - 1)[place];
  const auto row = std::ranges::upper_bound(training.offsets, place) - training.offsets.begin() - 1;
  return {training.neighbors[place], static_cast<NodeId>(row) + shift};
}

bool LinkSplits::joins(Link pair) const {
  const auto has = [&](Link link) {
    const EdgeOffset start = training.offsets[link.target - shift];
    const EdgeOffset end = training.offsets[link.target - shift + std::size_t{1}];
    return std::ranges::binary_search(training.neighbors.subspan(start, end - start),
                                      link.source) ||
           std::ranges::binary_search(held_out[0], link) ||
           std::ranges::binary_search(held_out[1], link);
  };
  return has(pair) || (shift == 0 && has(pair.reversed()));
}

Negatives::Negatives(LinkSplits splits, std::span<const std::uint32_t> keys,
                     std::span<const Side> sides)
    : splits_(splits), keys_(keys), sides_(sides), spare_(first_false()) {}

/// It passes over each edge at most once.
Link Negatives::first_false() const {
  const NodeId shift = splits_.shift;
  for (NodeId target = std::max(1U, shift); target < sides_.size(); ++target) {
    for (NodeId source = 0; source < (shift > 0 ? shift : target); ++source) {
      if (is_false({source, target})) return {source, target};
    }
  }
  fail(Kind::kInvalid,
       "an edge joins every two of the {}, so there is no missing link to tell from a true one. "
       "Import only the edges that stand for a link.",
       counted(sides_.size(), "node"));
}

std::uint64_t Negatives::word_of(NodeId node) const {
  const Side side = sides_[node];
  return std::uint64_t{side.color} << 63 | std::uint64_t{side.component} << 32 | node;
}

Link Negatives::any_edge(Split split, Random random) const {
  const std::uint64_t bits = std::uint64_t{random.at(0).bits32()} << 32 | random.at(1).bits32();
  return splits_.at(split, bits % splits_.size(split));
}

void Negatives::add(Split split, std::uint64_t each, Random random,
                    std::vector<Link>& pairs) const {
  const std::size_t links = pairs.size();
  Ends ends{std::vector<std::uint64_t>(links), std::vector<std::uint64_t>(links)};
  for (std::size_t i = 0; i < links; ++i) {
    ends[0][i] = word_of(pairs[i].source);
    ends[1][i] = word_of(pairs[i].target);
  }
  for (std::vector<std::uint64_t>& words : ends) std::ranges::sort(words);
  pairs.reserve(links * (1 + each));
  for (std::uint64_t i = 0; i < links * each; ++i)
    pairs.push_back(corrupt(pairs[i % links], split, ends, random.at(i)));
}

/// The new end comes from the batch's of its component, then from all the batch's, and then from
/// the whole split's. It always has the old one's colour.
Link Negatives::corrupt(Link link, Split split, const Ends& ends, Random random) const {
  const Random halves(0, Purpose::kNegatives);
  for (std::uint64_t turn = 0; turn < 3 * kTries; ++turn) {
    const Random draw = random.at(turn);
    const std::uint32_t end = draw.at(0).below(2);
    Link pair = link;
    NodeId& node = end == 0 ? pair.source : pair.target;
    if (turn < 2 * kTries) {
      const std::span alike = words_like(ends.at(end), word_of(node), turn < kTries ? 32 : 63);
      node = static_cast<NodeId>(alike[draw.at(1).below(static_cast<std::uint32_t>(alike.size()))]);
    } else {
      const Link other = any_edge(split, draw.at(1));
      const NodeId stand_in = end == 0 ? other.source : other.target;
      if (sides_[stand_in].color == sides_[node].color) node = stand_in;
    }
    const bool trains = halves.at(pair_key(keys_[pair.source], keys_[pair.target])).below(2) == 0;
    if (pair != link && trains == (split == kTrainSplit) && is_false(pair)) return pair;
  }
  return last_resort(link, random.at(3 * kTries));
}

/// Any source and any target whose colours differ if the link's do, and failing that, any nodes.
Link Negatives::last_resort(Link link, Random random) const {
  const auto crosses = [&](Link pair) {
    return sides_[pair.source].color != sides_[pair.target].color;
  };
  for (std::uint64_t turn = 0; turn < 8 * kTries; ++turn) {
    const Link pair{any_edge(kTrainSplit, random.at(turn).at(0)).source,
                    any_edge(kTrainSplit, random.at(turn).at(1)).target};
    if (crosses(pair) == crosses(link) && is_false(pair)) return pair;
  }
  const auto nodes = static_cast<NodeId>(sides_.size());
  for (std::uint64_t turn = 0; turn < kTries; ++turn) {
    const NodeId shift = splits_.shift;
    const Link pair{random.at(turn).at(2).below(shift > 0 ? shift : nodes),
                    shift + random.at(turn).at(3).below(nodes - shift)};
    if (is_false(pair)) return pair;
  }
  return spare_;
}

}  // namespace millrace
