#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/dataset/held_out.h"
#include "engine/dataset/shape.h"
#include "engine/random.h"
#include "engine/sampling/sides.h"

namespace millrace {

/// A view of the edges of a link job's three splits.
struct LinkSplits {
  Graph training;
  std::array<std::span<const Link>, 2> held_out;
  /// As Topology::link_shift. Links have it in their targets, and the graph does not.
  NodeId shift = 0;

  /// Whether its source and its target are of the types that an edge has.
  bool can_join(Link pair) const {
    return shift == 0 || (pair.source < shift && pair.target >= shift);
  }

  std::uint64_t size(Split split) const;
  Link at(Split split, std::uint64_t place) const;

  /// Whether an edge of any split joins the two, in either direction. The rows must rise.
  bool joins(Link pair) const;
};

/// Draws the false pairs of link prediction. None is an edge, and none joins a node to itself.
///
/// A false pair is a true one with one end replaced by that end of another true pair of its batch,
/// from the same Side. So the false pairs have the true ones' kinds of node and degrees, and only
/// who is linked with whom tells them apart.
///
/// The nodes' keys divide all pairs into two halves, one for training and one for evaluation. A
/// model that had been trained against the test's false pairs would know them from its true ones.
class Negatives {
 public:
  /// Throws Error{Kind::kInvalid} if every two nodes are joined.
  Negatives(LinkSplits splits, std::span<const std::uint32_t> keys, std::span<const Side> sides);

  /// Adds `each` false pairs for each of the `pairs`, which are of that split. Where a bounded
  /// number of tries finds none that is as described above, it takes one that is less alike.
  void add(Split split, std::uint64_t each, Random random, std::vector<Link>& pairs) const;

 private:
  /// For the sources and for the targets of a batch, each one's colour, component and number as
  /// one word. They rise.
  using Ends = std::array<std::vector<std::uint64_t>, 2>;

  std::uint64_t word_of(NodeId node) const;
  bool is_false(Link pair) const {
    return pair.source != pair.target && splits_.can_join(pair) && !splits_.joins(pair);
  }
  Link first_false() const;
  Link any_edge(Split split, Random random) const;
  Link corrupt(Link link, Split split, const Ends& ends, Random random) const;
  Link last_resort(Link link, Random random) const;

  LinkSplits splits_;
  std::span<const std::uint32_t> keys_;
  std::span<const Side> sides_;
  Link spare_;
};

}  // namespace millrace
