#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/sampling/hop.h"

namespace millrace {

// Nearly every read of a sampler misses the cache, so each loop asks for memory some way ahead.
constexpr std::size_t kLookupsAhead = 16;
constexpr std::size_t kRowsAhead = 8;

/// Draws neighbours without replacement, on one core.
class UniformDraws {
 public:
  /// Row i fills `sources` from `offsets[i]` up to `offsets[i + 1]`, which is at most its degree.
  /// Unless it is null, `positions` gets each draw's place in its row.
  void draw(Random random, std::span<const Row> rows, std::span<const std::uint32_t> offsets,
            std::span<NodeId> sources, std::uint32_t* positions);

 private:
  void draw_positions(Row row, Random random, std::span<std::uint32_t> positions);

  std::vector<std::uint64_t> taken_;  ///< A bit for each position in a row; clear between rows.
};

}  // namespace millrace
