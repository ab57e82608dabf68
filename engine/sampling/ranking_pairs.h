#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/random.h"
#include "engine/sampling/undirected_links.h"

namespace millrace {

// The false pairs that teach a model to rank all of a source's targets. Only the training edges
// have a say in them.

/// Adds `each` false pairs for each of the first `count` pairs, with its source and any target.
void add_uniform_negatives(const UndirectedLinks& links, std::size_t count, std::uint64_t each,
                           Random random, std::vector<Link>& pairs);

/// Likewise, with targets that are near the source: two hops away, or between two types three.
/// Where a few walks find none that is not a link, any will do.
void add_hard_negatives(const UndirectedLinks& links, std::size_t count, std::uint64_t each,
                        Random random, std::vector<Link>& pairs);

/// So many of the `targets` that begin at `first`, without replacement, and rising.
std::vector<NodeId> shared_negatives(NodeId first, std::uint64_t targets, std::uint64_t count,
                                     Random random);

/// The most links of a batch that a scorer learns from apart, and the false pairs of each.
constexpr std::uint64_t kScorerLinks = 256;
constexpr std::uint64_t kScorerNegatives = 8;

/// Gives the batch in `slot` the features and the offsets of those, the true ones first. All are
/// as they would be without the true link.
///
/// Half of the false pairs are near their source and half anywhere. An offset is the logarithm of
/// how often its pair is drawn, so that the scorer learns how likely any pair is to be a missing
/// link (noise-contrastive estimation).
void add_scorer_examples(const UndirectedLinks& links, std::span<const Link> pairs, Random random,
                         std::span<std::byte> slot);

}  // namespace millrace
