#include "engine/nn/footprint.h"

#include "engine/gpu/scratch.h"
#include "engine/nn/cpu/products.h"

namespace millrace {

Footprint::Footprint(const ModelShape& model, const BatchBounds& bounds, std::uint64_t layer,
                     std::uint64_t threads)
    : shape(model),
      first(layer == 0),
      last(model.is_last(layer)),
      inputs(model.inputs(layer)),
      outputs(model.outputs(layer)),
      rows(bounds.layers[layer].destinations),
      edges(bounds.layers[layer].edges),
      sources(first ? 0 : bounds.layers[layer - 1].destinations),
      layer_(layer),
      threads_(threads) {}

void Footprint::take(std::initializer_list<std::uint64_t> sizes) {
  words = std::min(words + capped_product(sizes) + gpu::kAlignment / sizeof(float), kSizeCeiling);
}

std::uint64_t Footprint::parts(std::uint64_t height) const {
  return threads_ == 0 ? kGpuGradientParts : gradient_parts(height, threads_);
}

void Footprint::reverse(std::uint64_t lists, std::uint64_t entries, std::uint64_t table_rows) {
  take({table_rows + 2});
  for (int array = 0; array < (threads_ == 0 ? 3 : 2); ++array) take({entries + lists});
  if (threads_ == 0) take({gpu::sort_scratch_bytes(entries) / sizeof(float)});
}

void Footprint::aggregate(std::uint64_t lists, std::uint64_t entries, std::uint64_t table_rows,
                          std::uint64_t width, bool with_self, bool from_table) {
  take({lists, width, with_self ? 2U : 1U});
  take({lists + 1});  // Its selves, or the offsets of lists of one.
  if (from_table) return;
  if (shape.reduce == Reduce::kMax) take({lists, width});
  reverse(lists, entries, table_rows);
  take({table_rows, width});
}

void Footprint::attend(std::uint64_t heads) {
  take({rows, heads, inputs});
  for (int array = 0; array < 2; ++array) take({edges, heads});
  take({rows, heads});
  take({parts(rows), 2 * heads, inputs});
  if (first) return;
  reverse(rows, edges, sources);
  take({sources, inputs});
}

void Footprint::dense(std::uint64_t height, std::uint64_t in, std::uint64_t out, bool from_table,
                      std::uint64_t groups) {
  take({height, out});
  if (threads_ == 0) {
    take({height, out});  // The masked gradient.
    for (int copy = 0; copy < 2; ++copy)
      take({in, out / groups});  // The weight in bf16, and its gradient.
  } else {
    const std::uint64_t depth = in / groups;
    take({groups, depth, round_up(out / groups, kPanel)});  // The weight in panels.
    take({parts(height), out * padded(depth) + padded(out)});
    take({parts(height), kSparseDepth, padded(depth) + padded(out)});
    // What each thread holds of its own: a tile in bf16, and one of a deferred gradient.
    take({threads_, std::min(height, 2 * kSparseDepth) + kSparseDepth, depth + out});
    take({in, out / groups});
    if (!from_table) take({out, padded(depth)});
  }
  if (!from_table) take({height, in});
}

void Footprint::finish() {
  for (int array = 0; array < (threads_ == 0 ? 5 : 3); ++array) take({rows, outputs});
  take({rows, 4});
  take({parts(rows), 2, outputs});
}

void Footprint::leading_rows() {
  take({sources, inputs});
}

void Footprint::ending() {
  if (shape.skips(layer_)) {
    leading_rows();
    take({rows + 1});
  }
  if (shape.skips(layer_) || shape.normalizes(layer_)) finish();
  if (shape.normalizes(layer_)) parameters += 2 * outputs;
}

}  // namespace millrace
