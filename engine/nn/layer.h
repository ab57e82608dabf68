#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <vector>

#include "engine/nn/context.h"
#include "engine/nn/parameters.h"

namespace millrace {

/// One of a model's arrays, as PyG's state dict has it.
struct NamedWeight {
  std::string name;
  at::Tensor view;  ///< Of a parameter, with the values in that order.
  std::vector<std::int64_t> shape = view.sizes().vec();
};

/// What a layer is given.
struct LayerInput {
  Context* context;
  Source source;
  Block block;
  Dropout dropout;  ///< At rate 0 unless it is training.
};

/// One layer of a model. It ends with any residual and layer norm, and but for the last, with ReLU
/// and dropout.
class Layer {
 public:
  virtual ~Layer() = default;

  /// The part that reads the source's rows.
  virtual std::vector<DenseInput> gather(const LayerInput& in) const = 0;

  /// The destinations' outputs.
  virtual at::Tensor combine(const LayerInput& in,
                             const std::vector<DenseInput>& gathered) const = 0;

  /// As in Source.
  virtual bool reads_once() const { return !shape_.skips(index_); }

  const std::vector<NamedWeight>& weights() const { return weights_; }

 protected:
  Layer(const ModelShape& shape, std::uint64_t index, Parameters& parameters);

  /// `name` follows "convs.INDEX.". The shape defaults to the view's.
  void publish(const std::string& name, const at::Tensor& view,
               std::vector<std::int64_t> shape = {});

  /// The layer's last product, and all that follows it.
  at::Tensor end(const LayerInput& in, const DenseInput& input, const at::Tensor& weight,
                 const at::Tensor& bias) const;

  /// Only what follows. `other` is added first, and without a layer norm, `otherwise` scales the
  /// rows.
  at::Tensor finish(const LayerInput& in, at::Tensor sum, at::Tensor other = {},
                    RowNorm::Kind otherwise = RowNorm::kNone) const;

  /// The bound that Glorot's initialisation has for such a matrix.
  static double glorot(std::int64_t rows, std::int64_t columns);

  std::int64_t inputs() const { return static_cast<std::int64_t>(shape_.inputs(index_)); }
  std::int64_t outputs() const { return static_cast<std::int64_t>(shape_.outputs(index_)); }
  bool is_last() const { return shape_.is_last(index_); }

 private:
  ModelShape shape_;
  std::uint64_t index_;
  RowNorm norm_;
  std::vector<NamedWeight> weights_;
};

// The files in models/.
std::unique_ptr<Layer> make_sage_layer(const ModelShape& shape, std::uint64_t index,
                                       Parameters& parameters);
std::unique_ptr<Layer> make_gcn_layer(const ModelShape& shape, std::uint64_t index,
                                      Parameters& parameters);
std::unique_ptr<Layer> make_gat_layer(const ModelShape& shape, std::uint64_t index,
                                      Parameters& parameters);
std::unique_ptr<Layer> make_pinsage_layer(const ModelShape& shape, std::uint64_t index,
                                          Parameters& parameters);

}  // namespace millrace
