#include "engine/nn/model_shape.h"

#include "engine/nn/footprint.h"

namespace millrace {
namespace {

/// The arrays of the outputs' size that a loss holds at once, outside the workspace.
constexpr std::uint64_t kLossArrays = 10;

void count_sage(Footprint& f) {
  f.parameters += (2 * f.inputs + 1) * f.outputs;
  f.aggregate(f.rows, f.edges, f.sources, f.inputs, /*with_self=*/true, f.first);
  f.dense(f.rows, 2 * f.inputs, f.outputs, f.first);
  f.ending();
}

void count_gcn(Footprint& f) {
  f.parameters += (f.inputs + 1) * f.outputs;
  f.aggregate(f.rows, f.edges, f.sources, f.inputs, /*with_self=*/false, f.first);
  f.dense(f.rows, f.inputs, f.outputs, f.first);
  f.ending();
}

void count_gat(Footprint& f) {
  const std::uint64_t heads = f.shape.heads;
  f.parameters += (f.inputs + 2) * f.outputs * (f.last ? heads : 1) + f.outputs;
  f.attend(heads);
  f.dense(f.rows, heads * f.inputs, f.outputs, /*from_table=*/false, f.last ? 1 : heads);
  f.ending();
}

/// Any layer may read a table, as in inference, and then works on a row for each edge.
void count_pinsage(Footprint& f) {
  const std::uint64_t hidden = f.shape.hidden;
  const std::uint64_t sources = std::max(f.edges, f.sources);
  f.parameters += (f.inputs + 1) * hidden + (hidden + f.inputs + 1) * f.outputs;
  f.aggregate(f.edges, f.edges, 0, f.inputs, /*with_self=*/false, /*from_table=*/true);
  f.aggregate(f.rows, f.rows, 0, f.inputs, /*with_self=*/false, /*from_table=*/true);
  f.leading_rows();
  f.dense(sources, f.inputs, hidden, f.first);
  f.aggregate(f.rows, f.edges, sources, hidden, /*with_self=*/false, /*from_table=*/false);
  f.dense(f.rows, hidden, f.outputs, /*from_table=*/false);
  f.dense(f.rows, f.inputs, f.outputs, f.first);
  f.finish();
  f.ending();
  f.words += f.edges;
}

Footprint footprint(const ModelShape& shape, const BatchBounds& bounds, std::uint64_t layer,
                    std::uint64_t threads) {
  Footprint counted(shape, bounds, layer, threads);
  traits_of(shape.kind).count(counted);
  return counted;
}

/// For `threads` as Footprint takes them.
std::uint64_t workspace_on(const ModelShape& shape, const BatchBounds& bounds,
                           std::uint64_t threads) {
  Footprint loss(shape, bounds, shape.layers - 1, threads);
  if (bounds.pairs > 0) {
    loss.aggregate(2 * bounds.pairs, 2 * bounds.pairs, loss.rows, shape.classes,
                   /*with_self=*/false, /*from_table=*/false);
    loss.words += capped_product({2, bounds.pairs, shape.classes}) + kKiB;
  } else {
    loss.words += capped_product({loss.rows, shape.classes}) + kKiB;
  }
  std::uint64_t words = loss.words;
  for (std::uint64_t layer = 0; layer < shape.layers; ++layer)
    words += footprint(shape, bounds, layer, threads).words;
  return capped_product({words, sizeof(float)});
}

}  // namespace

const std::array<ModelTraits, 4> kModels{{
    {"sage", "GraphSAGE", count_sage},
    {"gcn", "GCN", count_gcn},
    {"gat", "GAT", count_gat},
    {"pinsage", "PinSAGE", count_pinsage},
}};

Sampling suited_to(const ModelShape& shape, Sampling sampling) {
  constexpr std::array kByReduce{EdgeValues::kMean, EdgeValues::kSum, EdgeValues::kNone};
  sampling.values = kByReduce.at(static_cast<std::size_t>(shape.reduce));
  if (shape.kind == ModelKind::kGcn) sampling.values = EdgeValues::kGcn;
  if (shape.kind == ModelKind::kGat) sampling.values = EdgeValues::kNone;
  sampling.self_loops = shape.kind == ModelKind::kGcn || shape.kind == ModelKind::kGat;
  return sampling;
}

std::uint64_t parameter_count(const ModelShape& shape) {
  const BatchBounds none{.layers = std::vector<BatchBounds::Layer>(shape.layers)};
  std::uint64_t count = 0;
  for (std::uint64_t layer = 0; layer < shape.layers; ++layer)
    count += footprint(shape, none, layer, 1).parameters;
  return count;
}

std::uint64_t workspace_bytes(const ModelShape& shape, const BatchBounds& bounds,
                              std::uint64_t threads) {
  return workspace_on(shape, bounds, std::max<std::uint64_t>(1, threads));
}

std::uint64_t weight_bytes(const ModelShape& shape) {
  // Weights, gradient, Adam's two moments, the best weights, and a checkpoint while it is read.
  constexpr std::uint64_t kWeightCopies = 9;
  return capped_product({kWeightCopies, parameter_count(shape), sizeof(float)});
}

std::uint64_t learner_bytes(const ModelShape& shape, const BatchBounds& bounds,
                            std::uint64_t threads) {
  const std::uint64_t outputs =
      bounds.pairs > 0 ? bounds.pairs
                       : capped_product({bounds.layers.back().destinations, shape.classes});
  return workspace_bytes(shape, bounds, threads) + weight_bytes(shape) +
         capped_product({kLossArrays, outputs, sizeof(float)});
}

std::uint64_t gpu_workspace_bytes(const ModelShape& shape, const BatchBounds& bounds) {
  return workspace_on(shape, bounds, 0);
}

std::uint64_t gpu_learner_bytes(const ModelShape& shape, const BatchBounds& bounds) {
  const std::uint64_t seeds = bounds.layers.back().destinations;
  // The flights' targets and outcomes, and in libtorch's allocator, the loss's terms.
  const std::uint64_t logits =
      capped_product({kLossArrays + 2 * kBatchesInFlight, std::max(seeds, bounds.pairs),
                      shape.classes, sizeof(float)});
  const std::uint64_t snapshots =
      3 * (kBatchesInFlight + 1) * parameter_count(shape) * sizeof(float);
  return gpu_workspace_bytes(shape, bounds) + weight_bytes(shape) + snapshots + logits +
         kBatchesInFlight * bounds.bytes();
}

}  // namespace millrace
