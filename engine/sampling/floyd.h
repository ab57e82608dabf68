#pragma once

#include <cstdint>

#include "engine/random.h"

namespace millrace {

// Floyd's algorithm picks `count` of a row's `degree` positions, every subset equally likely, for
// one random number each. Turn i draws a position up to last = degree - count + i, and takes `last`
// instead if an earlier turn has taken the one drawn.

constexpr std::uint32_t floyd_draw(Random random, std::uint32_t last) {
  return random.at(last).below(last + 1);
}

/// What turn `turn` takes, worked out without the other turns' results, so that each can have a
/// thread of its own.
constexpr std::uint32_t floyd_pick(Random random, std::uint32_t degree, std::uint32_t count,
                                   std::uint32_t turn) {
  const std::uint32_t first = degree - count;
  const std::uint32_t mine = floyd_draw(random, first + turn);
  // A position is taken if an earlier turn drew it, or if it is the `last` of an earlier turn whose
  // own draw was taken: the same question, about that turn.
  for (std::uint32_t last = first + turn, drawn = mine;; drawn = floyd_draw(random, last)) {
    for (std::uint32_t earlier = first; earlier < last; ++earlier) {
      if (floyd_draw(random, earlier) == drawn) return first + turn;
    }
    if (drawn < first || drawn == last) return mine;
    last = drawn;
  }
}

}  // namespace millrace
