#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/nn/layer.h"
#include "engine/nn/safetensors.h"

namespace millrace {

/// A model's layers and their parameters, on one device.
class Model {
 public:
  Model(const ModelShape& shape, std::uint64_t seed, at::Device device = at::kCPU);

  const Parameters& parameters() const { return parameters_; }

  /// One layer's outputs. `on_gathered` is called once its source's rows have been read.
  at::Tensor apply(std::size_t layer, const LayerInput& in,
                   const std::function<void()>& on_gathered) const;

  /// The seeds' outputs. `on_gathered` is as for the first layer.
  at::Tensor forward(Context& context, const Source& features, const Batch& batch,
                     const Dropout& dropout, const std::function<void()>& on_gathered) const;

  /// The weights as a safetensors file, with the names and shapes of PyG's state dict. With
  /// kNotInPyg it has one more array, which `load_state_dict` refuses by name.
  std::string encode(const Metadata& metadata) const;

  /// Takes the first `layers` layers' weights from such a file. Refuses one that lacks any, or has
  /// one in another shape or not finite.
  void load(const SafetensorsFile& file, std::size_t layers) const;

 private:
  Parameters parameters_;
  std::vector<std::unique_ptr<Layer>> layers_;
};

}  // namespace millrace
