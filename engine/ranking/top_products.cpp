#include "engine/ranking/top_products.h"

#include <algorithm>
#include <cmath>

#include "engine/nn/cpu/products.h"
#include "engine/nn/cpu/row_math.h"

namespace millrace {

/// The queries are the columns of each tile of products, so one comparison serves a vector of them.
std::vector<std::vector<Candidate>> top_products(
    std::span<const float* const> queries, std::span<const float> targets, std::size_t width,
    std::size_t count, const std::function<bool(std::size_t query, NodeId target)>& may_take) {
  constexpr std::size_t kTileRows = 24;
  const std::size_t columns = round_up(queries.size(), kPanel);
  // A vector has no alignment of its own to a cache line.
  std::vector<float> memory((width + kTileRows + 1) * columns + kPanel);
  const std::size_t skipped =
      (-reinterpret_cast<std::uintptr_t>(memory.data()) % kCacheLine) / sizeof(float);
  float* const panels = &memory[skipped];
  float* const thresholds = panels + width * columns;
  float* const tile = thresholds + columns;
  for (std::size_t q = 0; q < columns; ++q)
    thresholds[q] = q < queries.size() ? -INFINITY : INFINITY;
  for (std::size_t q = 0; q < queries.size(); ++q)
    transpose(queries[q], 1, width, width, panels + q / kPanel * kPanel * width + q % kPanel,
              kPanel);

  const auto is_better = [](const Candidate& a, const Candidate& b) {
    return a.product != b.product ? a.product > b.product : a.target < b.target;
  };
  std::vector<std::vector<Candidate>> heaps(queries.size());  // The worst is on top.
  std::vector<std::uint32_t> places(kTileRows * columns + kPanel);
  const std::size_t total = targets.size() / width;
  for (std::size_t first = 0; first < total; first += kTileRows) {
    const std::size_t rows = std::min(kTileRows, total - first);
    multiply({.rows = rows,
              .depth = width,
              .width = columns,
              .a = &targets[first * width],
              .a_row = width,
              .b = panels,
              .b_step = kPanel,
              .b_panel = kPanel * width,
              .out = tile,
              .out_row = columns});
    for (const std::uint32_t place :
         list_above({tile, rows * columns}, thresholds, columns, places.data())) {
      const std::size_t q = place % static_cast<std::uint32_t>(columns);
      const Candidate found{
          static_cast<NodeId>(first + place / static_cast<std::uint32_t>(columns)), tile[place]};
      if (found.product <= thresholds[q] || !may_take(q, found.target)) continue;
      std::vector<Candidate>& heap = heaps[q];
      if (heap.size() == count) {
        std::ranges::pop_heap(heap, is_better);
        heap.pop_back();
      }
      heap.push_back(found);
      std::ranges::push_heap(heap, is_better);
      if (heap.size() == count) thresholds[q] = heap.front().product;
    }
  }
  return heaps;
}

}  // namespace millrace
