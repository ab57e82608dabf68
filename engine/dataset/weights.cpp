#include "engine/dataset/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace millrace {
namespace {

/// Calls `work(node, its first edge, its degree)` on several threads.
template <class Work>
void for_each_row(std::span<const EdgeOffset> offsets, const std::stop_token& stop,
                  const Work& work) {
  constexpr std::uint64_t kRowsPerChunk = 4096;
  for_each_chunk(offsets.size() - 1, kRowsPerChunk, stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   for (std::uint64_t node = first; node < first + count; ++node)
                     work(node, offsets[node], offsets[node + 1] - offsets[node]);
                 });
}

/// An entry keeps its own chance, and gives the rest to its alias, which is a node's id.
void undo_aliases(const InputFile& file, std::uint64_t node, EdgeOffset start,
                  std::span<const NodeId> neighbors, std::span<float> weights) {
  std::vector<NodeId> aliases(weights.size());
  file.read(start, std::span(aliases));
  const std::vector chances(weights.begin(), weights.end());
  std::vector<std::uint32_t> by_node(weights.size());
  std::iota(by_node.begin(), by_node.end(), 0);
  const auto node_at = [&](std::uint32_t position) { return neighbors[position]; };
  std::ranges::stable_sort(by_node, {}, node_at);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    constexpr float kNearlyAll = 0.9999F;  // What rounding leaves over may have no alias.
    const auto found = std::ranges::lower_bound(by_node, aliases[i], {}, node_at);
    if (found != by_node.end() && neighbors[*found] == aliases[i]) {
      weights[*found] += std::max(0.0F, 1 - chances[i]);
    } else if (chances[i] < kNearlyAll) {
      fail(Kind::kInvalid,
           "{} gives node {} the alias {}, which is not one of its neighbours.\nAn alias is a "
           "node's id, and not a position in the row.",
           file.path().native(), commas(node), commas(aliases[i]));
    }
  }
}

}  // namespace

void require_weights(const Dataset& dataset) {
  if (dataset.weights().empty()) {
    fail(Kind::kInvalid,
         "weighted sampling needs the edges' weights, and {} has no edge_weight.bin, "
         "prob_prefix_table.bin or prob_table.bin.\n"
         "Import the edges with --weight-column, or choose another --sample-type.",
         dataset.folder.native());
  }
  if (dataset.find(arrays::kProbTable) && !dataset.find(arrays::kAliasTable))
    fail(Kind::kInvalid, "{} is missing, and prob_table.bin needs it.",
         (dataset.folder / "alias_table.bin").native());
  for (const InputFile* const file : dataset.weights()) {
    if (file->size() == dataset.shape.edges * sizeof(float)) continue;
    fail(Kind::kInvalid,
         "{} holds {}, and needs 4 for each of the {}. It was cut short, has 64-bit values, or is "
         "another graph's.",
         file->path().native(), counted(file->size(), "byte"),
         counted(dataset.shape.edges, "edge"));
  }
}

bool has_drawable_weights(const Dataset& dataset) {
  const InputFile* const file = dataset.find(arrays::kWeights);
  if (!file) return false;
  // Import writes this unless a weight is negative. Without it, a bounded sample must tell.
  if (entry_exists(dataset.folder / "prob_prefix_table.bin")) return true;
  constexpr std::uint64_t kPieces = 64;
  const std::uint64_t total = file->size() / sizeof(float);
  std::vector<float> piece(std::min<std::uint64_t>(ceil_div(total, kPieces - 1), 1 << 16));
  for (std::uint64_t i = 0; i < kPieces; ++i) {
    file->read((total - piece.size()) * i / (kPieces - 1), std::span(piece));
    if (std::ranges::any_of(piece, [](float weight) { return weight < 0; })) return false;
  }
  return true;
}

void load_weights(const Dataset& dataset, const Graph& graph, std::span<float> out,
                  const std::stop_token& stop) {
  constexpr std::uint64_t kWeightsPerChunk = 1 << 18;
  require_weights(dataset);
  const InputFile& file = *dataset.weights()[0];
  for_each_chunk(out.size(), kWeightsPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    file.read(first, out.subspan(first, count));
  });
  for_each_row(graph.offsets, stop,
               [&](std::uint64_t node, EdgeOffset start, std::uint64_t degree) {
                 decode_weights(dataset, node, start, graph.neighbors.subspan(start, degree),
                                out.subspan(start, degree));
               });
}

void decode_weights(const Dataset& dataset, std::uint64_t node, EdgeOffset start,
                    std::span<const NodeId> neighbors, std::span<float> row) {
  if (dataset.find(arrays::kPrefixTable))
    std::adjacent_difference(row.begin(), row.end(), row.begin());
  const auto wrong =
      std::ranges::find_if(row, [](float weight) { return !std::isfinite(weight) || weight < 0; });
  if (wrong != row.end()) {
    fail(Kind::kInvalid,
         "{} gives an edge into node {} the weight {}, at position {}. Weighted sampling needs "
         "finite weights of at least 0.",
         dataset.weights()[0]->path().native(), commas(node), *wrong,
         commas(start + (wrong - row.begin())));
  }
  if (const InputFile* const aliases = dataset.find(arrays::kAliasTable); aliases && !row.empty())
    undo_aliases(*aliases, node, start, neighbors, row);
}

void sum_weights(std::span<const EdgeOffset> offsets, std::span<std::uint32_t> weights,
                 const std::stop_token& stop) {
  for_each_row(offsets, stop, [&](std::uint64_t /*node*/, EdgeOffset start, std::uint64_t degree) {
    const std::span row = weights.subspan(start, degree);
    double total = 0;
    for (const std::uint32_t bits : row) total += std::bit_cast<float>(bits);
    const double units = std::min(0x1p30, static_cast<double>(UINT32_MAX - degree));
    std::uint32_t sum = 0;
    for (std::uint32_t& entry : row) {
      if (total > 0)
        sum += static_cast<std::uint32_t>(std::ceil(std::bit_cast<float>(entry) / total * units));
      entry = sum;
    }
  });
}

float norm_of(std::uint64_t degree, std::uint64_t loops, bool self_loops) {
  return static_cast<float>(
      1 / std::sqrt(self_loops ? degree - loops + 1 : std::max<std::uint64_t>(1, degree)));
}

void compute_norms(const Graph& graph, bool self_loops, std::span<float> out,
                   const std::stop_token& stop) {
  for_each_row(
      graph.offsets, stop, [&](std::uint64_t node, EdgeOffset start, std::uint64_t degree) {
        const std::uint64_t loops =
            std::ranges::count(graph.neighbors.subspan(start, degree), static_cast<NodeId>(node));
        out[node] = norm_of(degree, loops, self_loops);
      });
}

}  // namespace millrace
