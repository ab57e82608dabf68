#pragma once

#include "engine/nn/context.h"
#include "engine/nn/layer.h"
#include "engine/nn/safetensors.h"

namespace millrace {

/// What a layer is given.
struct LayerInput {
  Context* context;
  std::vector<Source> sources;  ///< By table.
  const Batch* batch;
  std::size_t hop;  ///< The batch's layer that it reads.
  Dropout dropout;  ///< At rate 0 unless it is training.
  bool output_only_aggregated = false;
  std::function<void()> before_weights = {};  ///< Called before any operation reads one.
};

/// Runs a model's layers on one device, and holds their parameters.
class Model {
 public:
  Model(const ModelShape& shape, std::uint64_t seed, at::Device device = at::kCPU);

  /// The parameters are slices of one array, and their gradients of another, so that the
  /// all-reduce, the optimizer and a copy of the weights are one call each.
  const at::Tensor& weights() const { return weights_; }
  const at::Tensor& gradient() const { return gradient_; }

  /// One layer's outputs for one table. `on_gathered` is called once its sources' rows have been
  /// read.
  Source apply(std::size_t layer, std::uint32_t table, const LayerInput& in,
               const std::function<void()>& on_gathered) const;

  /// The seeds' outputs, from each table's `features`. `on_gathered` is as for the first layer.
  /// Fewer `layers` than the model has leave out its head.
  at::Tensor forward(Context& context, const std::vector<Source>& features, const Batch& batch,
                     const Dropout& dropout, const std::function<void()>& on_gathered,
                     std::size_t layers = SIZE_MAX,
                     const std::function<void()>& before_weights = {}) const;
  /// A column of what the scorer adds to each pair's logit. Undefined if the model has none.
  at::Tensor score_pairs(Context& context, const Batch& batch) const;

  /// The weights as a safetensors file, with the names and shapes of PyG's state dict. With
  /// kNotInPyg it has one more array, which `load_state_dict` refuses by name.
  /// The given `arrays` come first.
  void encode(const Metadata& metadata, std::vector<NamedArray> arrays, const Append& append) const;

  /// Takes the first `layers` layers' weights from such a file, where a scorer counts as one more.
  /// Refuses one that lacks any, or has one in another shape or not finite. With `partly`, weights
  /// that it lacks stay as they are.
  void load(const SafetensorsFile& file, std::size_t layers, bool partly = false) const;

 private:
  struct BoundLayer {
    Layer layer;
    std::vector<at::Tensor> constants;  ///< By step: its parameters and zeros.
  };

  /// Whether that layer reads the table, and only by `aggregate`, `join` and `sum`.
  bool only_aggregates(std::size_t layer, std::uint32_t table) const;

  at::Tensor weights_;
  at::Tensor gradient_;
  std::vector<std::vector<BoundLayer>> layers_;  ///< As from `layers_of`.
  std::vector<std::uint32_t> seeds_;
};

}  // namespace millrace
