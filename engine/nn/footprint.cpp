#include "engine/nn/footprint.h"

#include <numeric>
#include <ranges>

#include "engine/gpu/scratch.h"
#include "engine/nn/cpu/kept_product.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/layer.h"

namespace millrace {
namespace {

/// The arrays of the outputs' size that a loss holds at once, outside the workspace.
constexpr std::uint64_t kLossArrays = 10;

/// Counts the workspace that `Context`'s operations take, forward and backward.
class Footprint {
 public:
  /// `threads` is 0 for a GPU.
  explicit Footprint(std::uint64_t threads) : threads_(threads) {}

  std::uint64_t words() const { return words_; }

  void add(const Layer& layer, const BatchBounds& bounds) {
    const Sizes sizes{
        &layer, &bounds,
        layer.scores_pairs() ? BatchBounds::Layer{bounds.pairs} : bounds.layers[layer.index()]};
    for (const Layer::Step& step : layer.steps()) {
      if (step.op == Layer::Op::kBatchRows) take({sizes.rows()});
      if (step.op > Layer::Op::kInput) add_step(step, sizes);
    }
  }

  /// The features of the rows that are looked up, and those beside the embeddings.
  void look_up(const ModelShape& shape, const BatchBounds& bounds) {
    for (std::uint32_t table = 0; table < shape.topology.tables.size(); ++table) {
      if (!shape.looks_up(table)) continue;
      aggregate(bounds.lookups_of(table), 0, 0, 0, shape.features_read(table));
      take({bounds.lookups_of(table), shape.inputs(0, table)});
    }
  }

  void softmax(std::uint64_t queries, std::uint64_t keys, std::uint64_t width) {
    for (int array = 0; array < 3; ++array) take({2 * queries + keys, padded(width)});
    if (threads_ == 0) {
      for (int array = 0; array < 2; ++array) take({queries, keys});
      return;
    }
    take({width, padded(keys)});
    take({parts(queries), keys, width});
    take({threads_, kSoftmaxTile, padded(keys)});
  }

  /// `sources` is 0 unless they need a gradient.
  void aggregate(std::uint64_t rows, std::uint64_t edges, std::uint64_t sources, std::uint64_t in,
                 std::uint64_t out) {
    take({rows, out});
    take({rows + 1});  // Its selves, or the offsets of lists of one.
    scatter(rows, edges, sources, in);
  }

 private:
  /// The most rows that a layer's values have.
  struct Sizes {
    const Layer* layer;
    const BatchBounds* bounds;
    BatchBounds::Layer most;

    std::uint64_t rows() const { return most.rows_of(layer->table()); }
    std::uint64_t height_of(const Layer::Step& step) const {
      if (step.rows != Layer::Rows::kSources)
        return step.rows == Layer::Rows::kEdges ? most.edges : rows();
      const auto table = static_cast<std::uint32_t>(step.op == Layer::Op::kInput ? step.number : 0);
      if (layer->reads_table(table)) return 0;
      return layer->index() == 0 ? bounds->lookups_of(table)
                                 : bounds->layers[layer->index() - 1].rows_of(table);
    }
    /// 0 if it needs no gradient. One without rows still has its edges reversed.
    std::uint64_t with_gradient(const Layer::Step& step) const {
      return step.needs_gradient ? std::max<std::uint64_t>(1, height_of(step)) : 0;
    }
  };

  void add_part(const Layer::Step& input, std::uint64_t edges, Reduce reduce, std::uint64_t out,
                const Sizes& sizes) {
    const auto in = static_cast<std::uint64_t>(input.shape[0]);
    aggregate(sizes.rows(), edges, sizes.with_gradient(input), in, out);
    if (reduce == Reduce::kMax && input.needs_gradient) take({sizes.rows(), in});
  }

  void add_step(const Layer::Step& step, const Sizes& sizes) {
    const Layer& layer = *sizes.layer;
    const Layer::Step& input = layer.step(step.inputs[0]);
    const std::uint64_t height = sizes.height_of(input);
    const std::uint64_t edges = sizes.most.edges_of(step.relation);
    const auto in = static_cast<std::uint64_t>(input.shape[0]);
    const auto out = static_cast<std::uint64_t>(step.shape[0]);
    if (step.op == Layer::Op::kAggregate) {
      add_part(input, edges, step.reduce, out, sizes);
      if (input.rows == Layer::Rows::kEdges) take({edges});
    } else if (step.op == Layer::Op::kJoin || step.op == Layer::Op::kSum) {
      for (const auto& [value, relation, reduce] : step.parts) {
        // A GPU makes each part apart too, and so its gradient.
        add_part(layer.step(value), relation ? sizes.most.edges_of(*relation) : sizes.rows(),
                 reduce, static_cast<std::uint64_t>(layer.width(value)) * (threads_ == 0 ? 3 : 1),
                 sizes);
        take({2});
      }

    } else if (step.op == Layer::Op::kAttend) {
      attend(sizes.rows(), edges, sizes.with_gradient(input), in, out / in);
    } else if (step.op == Layer::Op::kDense) {
      dense(height, in, out, input.needs_gradient, out / layer.step(step.inputs[1]).shape[1]);
    } else if (step.op == Layer::Op::kFinish) {
      finish(height, out);
    } else {  // A selection of the input's rows, or the gradient of one.
      take({sizes.height_of(step) + 1});
      take({layer.reads_table(layer.table()) ? sizes.height_of(step) : height, in});
    }
  }

  /// One tensor.
  void take(std::initializer_list<std::uint64_t> sizes) {
    words_ =
        std::min(words_ + capped_product(sizes) + gpu::kAlignment / sizeof(float), kSizeCeiling);
  }

  std::uint64_t parts(std::uint64_t height) const {
    return threads_ == 0 ? kGpuGradientParts : gradient_parts(height, threads_);
  }

  /// The reversed edges, and the sources' gradient.
  void scatter(std::uint64_t rows, std::uint64_t edges, std::uint64_t sources, std::uint64_t in) {
    if (sources == 0) return;
    take({sources + 2});
    for (int array = 0; array < (threads_ == 0 ? 4 : 2); ++array) take({edges + rows});
    if (threads_ == 0) take({gpu::sort_scratch_bytes(edges) / sizeof(float)});
    take({sources, in});
  }

  void attend(std::uint64_t rows, std::uint64_t edges, std::uint64_t sources, std::uint64_t in,
              std::uint64_t heads) {
    take({rows, heads, in});
    for (int array = 0; array < 2; ++array) {
      take({edges, heads});
      take({rows, heads});
    }
    take({parts(rows), 2 * heads, in});
    scatter(rows, edges, sources, in);
  }

  void dense(std::uint64_t height, std::uint64_t in, std::uint64_t out, bool to_input,
             std::uint64_t groups) {
    take({height, out});
    if (to_input) take({height, in});
    if (threads_ == 0) {
      take({height, out});  // The masked gradient.
      // The weight in bf16, and its gradient.
      for (int copy = 0; copy < 2; ++copy) take({in, out / groups});
      return;
    }
    const std::uint64_t depth = in / groups;
    // The weight in panels, or in slices.
    take({groups, round_up(depth, KeptProduct::kSlice), round_up(out / groups, kPanel)});
    take({parts(height), out * padded(depth) + padded(out)});
    take({parts(height), kSparseDepth, padded(depth) + 2 * padded(out)});
    // What each thread holds of its own: a tile's rows, in f32 and in bf16, and their gradient.
    take({threads_, 2 * kSparseDepth, 2 * in + 3 * padded(out)});
    take({in, out / groups});
    if (to_input) take({out, padded(depth)});
  }

  void finish(std::uint64_t height, std::uint64_t width) {
    for (int array = 0; array < (threads_ == 0 ? 5 : 3); ++array) take({height, width});
    take({height, 4});
    take({parts(height), 2, width});
  }

  std::uint64_t threads_;
  std::uint64_t words_ = 0;
};

/// For `threads` as Footprint takes them.
std::uint64_t workspace_on(const ModelShape& shape, const BatchBounds& bounds,
                           std::uint64_t threads) {
  Footprint counted(threads);
  std::uint64_t alone = 0;  // Inference runs one at a time.
  for (const std::vector<Layer>& tables : layers_of(shape)) {
    for (const Layer& layer : tables) {
      Footprint own(threads);
      (shape.layer_wise ? own : counted).add(layer, bounds);
      alone = std::max(alone, own.words());
    }
  }
  // The loss may select the pairs' ends, and takes a gradient for what it scores.
  const std::uint64_t seeds = bounds.layers.back().destinations;
  const std::uint64_t ends = 2 * bounds.pairs + bounds.shared_negatives;
  counted.look_up(shape, bounds);
  if (bounds.shared_negatives > 0)
    counted.softmax(bounds.pairs, bounds.shared_negatives, shape.classes);
  if (ends > 0) counted.aggregate(ends, ends, seeds, shape.classes, shape.classes);
  const std::uint64_t gradient =
      capped_product({ends > 0 ? ends : seeds, shape.classes + 2}) + kKiB;
  return capped_product({counted.words() + alone + gradient, sizeof(float)});
}

}  // namespace

std::uint64_t parameter_count(const ModelShape& shape) {
  std::uint64_t count = 0;
  const std::vector layers = layers_of(shape);
  for (const Layer& layer : layers | std::views::join) {
    for (const Layer::Step& step : layer.steps()) {
      if (step.op == Layer::Op::kParameter)
        count +=
            std::reduce(step.shape.begin(), step.shape.end(), std::int64_t{1}, std::multiplies());
    }
  }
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
  // The outputs of two tables are copied into one matrix.
  const std::uint64_t joined = capped_product(
      {shape.topology.seeds.size() - 1, bounds.layers.back().destinations, shape.classes, 4});
  return workspace_bytes(shape, bounds, threads) + weight_bytes(shape) + joined +
         capped_product({kLossArrays, outputs, sizeof(float)});
}

std::uint64_t gpu_workspace_bytes(const ModelShape& shape, const BatchBounds& bounds) {
  return workspace_on(shape, bounds, 0);
}

std::uint64_t gpu_learner_bytes(const ModelShape& shape, const BatchBounds& bounds) {
  const std::uint64_t seeds = bounds.layers.back().destinations;
  // The batches' targets and outcomes, and in libtorch's allocator, the loss's terms.
  const std::uint64_t logits =
      capped_product({kLossArrays + 2 * kBatchesInFlight, std::max(seeds, bounds.pairs),
                      shape.classes, sizeof(float)});
  const std::uint64_t snapshots =
      3 * (kBatchesInFlight + 1) * parameter_count(shape) * sizeof(float);
  return gpu_workspace_bytes(shape, bounds) + weight_bytes(shape) + snapshots + logits +
         kBatchesInFlight * bounds.bytes();
}

}  // namespace millrace
