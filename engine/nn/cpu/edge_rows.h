#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "engine/nn/context.h"
#include "engine/nn/cpu/row_math.h"

namespace millrace {

/// A hidden layer's rows as a table, or else the source's own.
RowTable table_of(const Source& source);

/// Gives one thread the rows of a block's edges as f32, a few at a time and in rising order, and
/// keeps the next ones on their way from memory. Those that need no change are not copied.
class EdgeRows {
 public:
  /// For the edges of the destinations from `first` on. It fetches ahead within `count` of those.
  EdgeRows(const Source& source, const Block& block, std::uint64_t first, std::uint64_t count);

  /// Calls `use(rows, edge)` on the destination's edges, where `edge` is the first of those rows'.
  /// A second call for one destination reads nothing again if one run held them all.
  template <class Use>
  void for_each_run(std::uint64_t destination, const Use& use) {
    const std::uint32_t end = block_.offsets[destination + 1];
    for (std::uint32_t edge = block_.offsets[destination]; edge < end; edge += run_)
      use(read(edge, std::min(run_, end - edge)), edge);
  }

  /// The row of one edge, or the destination's own. Each lasts until the next call of either.
  const float* of_edge(std::uint32_t edge) { return decode(block_.sources[edge], edge, run_); }
  const float* own(std::uint64_t destination);

 private:
  static constexpr std::uint32_t kLongestRun = 32;

  RowPointers read(std::uint32_t edge, std::uint32_t count);
  const float* decode(std::uint32_t index, std::uint64_t position, std::uint32_t place);

  const Source* source_;
  RowTable table_;
  Block block_;
  std::uint32_t run_;
  std::uint64_t fetched_;
  std::uint64_t end_;
  std::uint32_t held_ = UINT32_MAX;  ///< The first edge of `rows_`.
  std::array<const float*, kLongestRun> rows_{};
  std::vector<float> decoded_;
  std::vector<Half> halves_;
};

/// A block's edges by their sources, in rising order: those of source u are from `offsets[u]` up to
/// `offsets[u + 1]` in the other two arrays.
struct ReversedEdges {
  std::span<std::uint32_t> offsets;
  std::span<std::uint32_t> edges;
  std::span<std::uint32_t> destinations;
};

/// Gradients gather along these. Scattering along the edges would need atomic additions, whose
/// order, and so whose rounding, would vary from run to run. With `with_self`, each destination
/// also has an edge from itself, numbered kSelfEdge.
ReversedEdges reverse(Context& context, const Block& block, std::uint64_t sources, bool with_self);
constexpr std::uint32_t kSelfEdge = UINT32_MAX;

}  // namespace millrace
