#include "engine/nn/model.h"

#include <ATen/ops/from_blob.h>

namespace millrace {

Model::Model(const ModelShape& shape, std::uint64_t seed, at::Device device)
    : parameters_(static_cast<std::int64_t>(parameter_count(shape)), seed, device) {
  constexpr std::array kMakers{make_sage_layer, make_gcn_layer, make_gat_layer, make_pinsage_layer};
  for (std::uint64_t index = 0; index < shape.layers; ++index)
    layers_.push_back(kMakers.at(static_cast<std::size_t>(shape.kind))(shape, index, parameters_));
}

at::Tensor Model::apply(std::size_t layer, const LayerInput& in,
                        const std::function<void()>& on_gathered) const {
  const std::vector<DenseInput> gathered = layers_[layer]->gather(in);
  if (on_gathered) on_gathered();
  return layers_[layer]->combine(in, gathered);
}

at::Tensor Model::forward(Context& context, const Source& features, const Batch& batch,
                          const Dropout& dropout, const std::function<void()>& on_gathered) const {
  Source source = features;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    source.read_once = layers_[i]->reads_once();
    const LayerInput in{&context, source, batch.blocks[i], {dropout.rate, dropout.random.at(i)}};
    source = {.hidden = apply(i, in, i == 0 ? on_gathered : nullptr)};
  }
  return source.hidden;
}

std::string Model::encode(const Metadata& metadata) const {
  std::vector<at::Tensor> copies;
  std::vector<NamedArray> arrays;
  for (const auto& layer : layers_) {
    for (const NamedWeight& weight : layer->weights()) {
      const at::Tensor& copy = copies.emplace_back(weight.view.cpu().contiguous());
      arrays.push_back({weight.name,
                        weight.shape,
                        {copy.const_data_ptr<float>(), static_cast<std::size_t>(copy.numel())}});
    }
  }
  static constexpr std::array kMarker{1.0F};
  if (metadata.contains(kNotInPyg))
    arrays.insert(arrays.begin(), {"needs_" + metadata.at(kNotInPyg), {1}, kMarker});
  return encode_safetensors(arrays, metadata);
}

void Model::load(const SafetensorsFile& file, std::size_t layers) const {
  for (const auto& layer : std::span(layers_).first(layers)) {
    for (const NamedWeight& weight : layer->weights()) {
      std::vector<float> values = file.read(weight.name, weight.shape);
      weight.view.copy_(at::from_blob(values.data(), weight.view.sizes(), at::kFloat));
    }
  }
}

}  // namespace millrace
