#include "engine/sampling/cpu/uniform_draws.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "engine/sampling/floyd.h"

namespace millrace {
namespace {

/// Replaces the positions in `out` with the neighbours there, or fills it with all of them.
void look_up(Row row, std::span<NodeId> out) {
  if (out.size() < row.degree) {
    for (std::uint32_t& entry : out) entry = row.neighbors[entry];
  } else {
    std::copy_n(row.neighbors, row.degree, out.begin());
  }
}

}  // namespace

/// Floyd's algorithm, turn by turn.
void UniformDraws::draw_positions(Row row, Random random, std::span<std::uint32_t> positions) {
  auto last = static_cast<std::uint32_t>(row.degree - positions.size());
  const auto take = [&](std::uint32_t& position, std::uint32_t chosen) {
    __builtin_prefetch(row.neighbors + chosen, 0, 2);
    position = chosen;
    ++last;
  };
  if (row.degree <= 64) {  // Most rows' bits fit a register.
    std::uint64_t bits = 0;
    for (std::uint32_t& position : positions) {
      const std::uint32_t drawn = floyd_draw(random, last);
      take(position, (bits >> drawn & 1) != 0 ? last : drawn);
      bits |= std::uint64_t{1} << position;
    }
    return;
  }
  if (taken_.size() * 64 < row.degree) taken_.resize(ceil_div(row.degree, 64));
  std::uint64_t* const taken = taken_.data();
  for (std::uint32_t& position : positions) {
    const std::uint32_t drawn = floyd_draw(random, last);
    const std::uint32_t chosen = (taken[drawn / 64] >> drawn % 64 & 1) != 0 ? last : drawn;
    taken[chosen / 64] |= std::uint64_t{1} << chosen % 64;
    take(position, chosen);
  }
  for (const std::uint32_t position : positions) taken[position / 64] = 0;
}

/// Draws one row's positions into `sources`, then replaces an earlier row's positions, whose memory
/// has arrived by now, with the neighbours there.
void UniformDraws::draw(Random random, std::span<const Row> rows,
                        std::span<const std::uint32_t> offsets, std::span<NodeId> sources,
                        std::uint32_t* positions) {
  const auto sources_of = [&](std::size_t i) {
    return sources.subspan(offsets[i], offsets[i + 1] - offsets[i]);
  };
  for (std::size_t i = 0; i < rows.size() + kRowsAhead; ++i) {
    // A row's first read waits for a walk of the page tables. In a burst, the walks overlap.
    for (std::size_t k = i + kRowsAhead;
         i % kRowsAhead == 0 && k < std::min(i + 2 * kRowsAhead, rows.size()); ++k)
      __builtin_prefetch(rows[k].neighbors, 0, 2);
    if (i < rows.size()) {
      const Row row = rows[i];
      if (const std::span out = sources_of(i); out.size() < row.degree) {
        draw_positions(row, random.at(row.node), out);
        if (positions) std::ranges::copy(out, positions + offsets[i]);
      } else if (row.degree > 0) {
        __builtin_prefetch(row.neighbors + row.degree - 1, 0, 2);
        if (positions) std::iota(positions + offsets[i], positions + offsets[i + 1], 0);
      }
    }
    if (i >= kRowsAhead) look_up(rows[i - kRowsAhead], sources_of(i - kRowsAhead));
  }
}

}  // namespace millrace
