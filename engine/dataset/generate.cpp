#include "engine/dataset/generate.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/staged_folder.h"
#include "base/text.h"
#include "engine/dataset/feature_type.h"
#include "engine/dataset/manifest.h"
#include "engine/dataset/meta.h"
#include "engine/dataset/shape.h"
#include "engine/graph/graph.h"
#include "engine/random.h"

namespace millrace {
namespace {

constexpr std::uint64_t kGeneratedPerChunk = 1 << 18;
constexpr double kMaxDegree = 100'000;

void check_recipe(const GraphRecipe& recipe) {
  const auto check = [](std::string_view flag, std::uint64_t value, std::uint64_t most) {
    if (value >= 1 && value <= most) return;
    fail(Kind::kInvalid, "{} is {}, and must be from 1 to {}.", flag, commas(value), commas(most));
  };
  check("--nodes", recipe.nodes, kMaxNodes);
  check("--features", recipe.feature_dim, kMaxFeatureDim);
  check("--classes", recipe.classes, std::min(recipe.nodes, kMaxClasses));
  if (std::isnan(recipe.degree) || recipe.degree < 0 || recipe.degree > kMaxDegree) {
    fail(Kind::kInvalid, "--degree is {}, and must be from 0 to {}.", recipe.degree, kMaxDegree);
  }
  check_shares(recipe.split);
}

/// The graph as pure functions of a node's id. Node v is of class v mod `classes`.
class PlantedGraph {
 public:
  explicit PlantedGraph(const GraphRecipe& recipe)
      : recipe_(recipe), random_(recipe.seed, Purpose::kGraph) {}

  std::uint64_t label(std::uint64_t node) const { return node % recipe_.classes; }

  /// Log-normal, and rounded up or down at random so that the mean is kept.
  std::uint64_t degree(std::uint64_t node) const {
    constexpr double kMeanOfExpBell = 1.6209;
    const Random random = random_.at(0).at(node);
    return static_cast<std::uint64_t>(recipe_.degree * std::exp(random.bell()) / kMeanOfExpBell +
                                      random.at(0).unit());
  }

  NodeId neighbor(std::uint64_t node, std::uint64_t index) const {
    const Random random = random_.at(1).at(node).at(index);
    const std::uint64_t group =
        random.unit() < 0.8F ? label(node) : random.at(0).below(recipe_.classes);
    const std::uint64_t members = ceil_div(recipe_.nodes - group, recipe_.classes);
    // A draw below a draw favours low ranks, and hashing the rank scatters those popular nodes.
    const std::uint32_t rank = random.at(1).below(random.at(2).below(members) + 1);
    const std::uint64_t member = random.at(3).unit() < 0.5F ? random_.at(2).at(rank).below(members)
                                                            : random.at(4).below(members);
    return static_cast<NodeId>(member * recipe_.classes + group);
  }

  /// Unit noise around the class's centre, which lies about 1.5 from the origin.
  float feature(std::uint64_t node, std::uint64_t column) const {
    const float scale = 1.5F / std::sqrt(static_cast<float>(recipe_.feature_dim));
    return scale * random_.at(3).at(label(node)).at(column).bell() +
           random_.at(4).at(node).at(column).bell();
  }

  Permutation split_order() const { return {recipe_.nodes, random_.at(5)}; }

 private:
  GraphRecipe recipe_;
  Random random_;
};

/// Writes `value(i)` for each i below `count`.
template <class T, class Function>
void write_array(const Path& path, std::uint64_t count, const std::stop_token& stop,
                 Function value) {
  const OutputFile file(path);
  for_each_chunk(count, kGeneratedPerChunk, stop, [&](std::uint64_t first, std::uint64_t size) {
    std::vector<T> values(size);
    for (std::uint64_t i = 0; i < size; ++i) values[i] = static_cast<T>(value(first + i));
    file.write(first, std::span(values));
  });
  file.sync();
}

/// Returns the number of edges.
std::uint64_t write_graph(const PlantedGraph& graph, const GraphRecipe& recipe, const Path& folder,
                          const std::stop_token& stop) {
  const std::uint64_t chunk =
      ceil_div(kGeneratedPerChunk, static_cast<std::uint64_t>(recipe.degree) + 1);
  std::vector<EdgeOffset> starts(ceil_div(recipe.nodes, chunk) + 1);
  for_each_chunk(recipe.nodes, chunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    EdgeOffset sum = 0;
    for (std::uint64_t i = 0; i < count; ++i) sum += graph.degree(first + i);
    starts[first / chunk + 1] = sum;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const bool wide = starts.back() > UINT32_MAX;
  const OutputFile offsets_file(folder / (wide ? "indptr64.bin" : "indptr.bin"));
  const OutputFile neighbors_file(folder / "indices.bin");
  for_each_chunk(recipe.nodes, chunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<EdgeOffset> offsets{starts[first / chunk]};
    std::vector<NodeId> neighbors;
    for (std::uint64_t node = first; node < first + count; ++node) {
      const std::uint64_t degree = graph.degree(node);
      for (std::uint64_t i = 0; i < degree; ++i) neighbors.push_back(graph.neighbor(node, i));
      offsets.push_back(offsets.back() + degree);
    }
    neighbors_file.write(offsets.front(), std::span(neighbors));
    if (wide) {
      offsets_file.write(first, std::span(offsets));
    } else {
      const std::vector<std::uint32_t> narrow(offsets.begin(), offsets.end());
      offsets_file.write(first, std::span(narrow));
    }
  });
  offsets_file.sync();
  neighbors_file.sync();
  return starts.back();
}

void write_features(const PlantedGraph& graph, const DatasetShape& shape, const Path& path,
                    const std::stop_token& stop) {
  const std::uint64_t dim = shape.feature_dim;
  const OutputFile file(path);
  for_each_chunk(shape.nodes, ceil_div(kGeneratedPerChunk, dim), stop,
                 [&](std::uint64_t first, std::uint64_t count) {
                   std::vector<float> values(count * dim);
                   for (std::uint64_t row = 0; row < count; ++row) {
                     for (std::uint64_t column = 0; column < dim; ++column) {
                       values[row * dim + column] = graph.feature(first + row, column);
                     }
                   }
                   if (shape.feature_type == FeatureType::kF32) {
                     file.write(first * dim, std::span(values));
                     return;
                   }
                   std::vector<Half> halves(values.size());
                   to_half(values, halves);
                   file.write(first * dim, std::span(halves));
                 });
  file.sync();
}

}  // namespace

DatasetShape generate_dataset(const GraphRecipe& recipe, const Path& folder,
                              const std::stop_token& stop) {
  check_recipe(recipe);
  DatasetShape shape{
      .nodes = recipe.nodes,
      .edges = static_cast<std::uint64_t>(recipe.degree * static_cast<double>(recipe.nodes)),
      .feature_dim = recipe.feature_dim,
      .classes = recipe.classes,
      .splits = split_sizes(recipe.split, recipe.nodes),
      .feature_type = recipe.feature_type};
  const std::uint64_t node_bytes =
      shape.feature_dim * size_of(shape.feature_type) + sizeof(EdgeOffset) + sizeof(std::int64_t);
  const StagedFolder staged(
      folder, shape.nodes * node_bytes + (shape.edges + shape.seeds()) * sizeof(NodeId));

  const PlantedGraph graph(recipe);
  shape.edges = write_graph(graph, recipe, staged.path(), stop);
  write_features(graph, shape, staged.path() / "feat.bin", stop);
  write_array<std::int64_t>(staged.path() / "label.bin", shape.nodes, stop,
                            [&](std::uint64_t node) { return graph.label(node); });
  const Permutation order = graph.split_order();
  std::uint64_t taken = 0;
  for (const Split split : kSplits) {
    write_array<NodeId>(staged.path() / kSplitFiles.at(split), shape.splits.at(split), stop,
                        [&](std::uint64_t i) { return order[taken + i]; });
    taken += shape.splits.at(split);
  }
  write_atomically(staged.path() / "manifest.json", plain_manifest());
  write_atomically(staged.path() / "meta.txt", format_meta(shape));
  staged.commit("meta.txt");
  return shape;
}

}  // namespace millrace
