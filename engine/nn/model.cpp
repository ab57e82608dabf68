#include "engine/nn/model.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include "engine/nn/footprint.h"

namespace millrace {
namespace {

using Op = Layer::Op;

/// The tensors of one run of a layer.
class LayerRun {
 public:
  LayerRun(const Layer& layer, const std::vector<at::Tensor>& constants)
      : layer_(&layer), results_(constants.begin(), constants.end()) {}

  /// An array is computed when it is first needed, so those that are only saved cost a step
  /// nothing.
  at::Tensor operator[](Layer::Value value) {  // NOLINT(misc-no-recursion)
    if (value == Layer::Value::kNone) return {};
    at::Tensor& result = results_[static_cast<std::size_t>(value)].rows;
    if (result.defined()) return result;
    const Layer::Step& step = layer_->step(value);
    const at::Tensor array = (*this)[step.inputs.at(0)];
    if (step.op == Op::kNarrow) result = array.narrow(0, step.number, step.shape[0]);
    if (step.op == Op::kTranspose) result = array.mT();
    if (step.op == Op::kView) result = array.view(step.shape);
    if (step.op == Op::kDivide) result = array.div(step.number);
    // Not a matrix product, which a GPU might round to TF32.
    if (step.op == Op::kInner) result = array.mul((*this)[step.inputs[1]]).sum(-1).view(step.shape);
    return result;
  }

  at::Tensor run(const LayerInput& in, const std::function<void()>& on_gathered) {
    results_[0] = in.source.hidden;
    int unread = layer_->steps()[0].readers;
    for (std::size_t i = 1; i < results_.size(); ++i) {
      const Layer::Step& step = layer_->steps()[i];
      if (step.rows == Layer::Rows::kNone) continue;
      results_[i] = compute(step, in);
      if (step.inputs[0] == Layer::input() && --unread == 0 && on_gathered) on_gathered();
    }
    return results_.back().rows;
  }

 private:
  DenseInput compute(const Layer::Step& step, const LayerInput& in) {
    Context& context = *in.context;
    const Layer::Step& input = layer_->step(step.inputs[0]);
    const DenseInput& rows = results_[static_cast<std::size_t>(step.inputs[0])];
    Source source = input.op == Op::kInput ? in.source : Source{.hidden = rows.rows};
    source.read_once = input.readers == 1;
    const bool fused = step.readers == 1 && step.read_by_dense;
    std::optional<Dropout> activation;
    if (step.activation != Layer::Activation::kNone)
      activation = {step.activation == Layer::Activation::kRelu ? 0 : in.dropout.rate,
                    in.dropout.random};

    switch (step.op) {
      case Op::kEdgeRows:
        return context.select(source, in.block.sources);
      case Op::kOwnRows:
        return context.leading_rows(source, static_cast<std::int64_t>(in.block.destinations()));
      case Op::kAggregate: {
        Block block = in.block;
        if (input.rows == Layer::Rows::kEdges) block.sources = context.iota(block.sources.size());
        if (fused) return context.aggregate_for_dense(source, block, step.reduce, step.with_self);
        return context.aggregate(source, block, step.reduce, step.with_self);
      }
      case Op::kAttend: {
        const Dropout dropout{in.dropout.rate, in.dropout.random.at(UINT32_MAX)};
        if (fused)
          return context.attend_for_dense(source, in.block, (*this)[step.inputs[1]], dropout);
        return context.attend(source, in.block, (*this)[step.inputs[1]], dropout);
      }
      case Op::kDense:
        return context.dense(rows, (*this)[step.inputs[1]], (*this)[step.inputs[2]], activation);
      default:
        return context.finish(rows.rows, (*this)[step.inputs[1]],
                              {step.norm, (*this)[step.inputs[2]], (*this)[step.inputs[3]]},
                              activation);
    }
  }

  const Layer* layer_;
  std::vector<DenseInput> results_;  ///< By step.
};

}  // namespace

Model::Model(const ModelShape& shape, std::uint64_t seed, at::Device device)
    : weights_(at::zeros({static_cast<std::int64_t>(parameter_count(shape))},
                         at::dtype(at::kFloat).device(device))),
      gradient_(weights_.new_zeros(weights_.sizes())) {
  const Random random(seed, Purpose::kWeights);
  std::int64_t used = 0;
  for (std::uint64_t index = 0; index < shape.layers; ++index) {
    auto& [layer, constants] = layers_.emplace_back(Layer(shape, index));
    for (const Layer::Step& step : layer.steps()) {
      at::Tensor& constant = constants.emplace_back();
      if (step.op == Op::kZeros) constant = weights_.new_zeros(step.shape);
      if (step.op != Op::kParameter) continue;
      const at::Tensor drawn = at::zeros(step.shape, at::kFloat);
      const std::int64_t first = used;
      for (float& value : std::span(drawn.data_ptr<float>(), drawn.numel()))
        value = static_cast<float>(step.centre + step.bound * (2.0 * random.at(used++).unit() - 1));
      constant = weights_.slice(0, first, used).view(step.shape).copy_(drawn).detach();
      constant.requires_grad_();
      constant.mutable_grad() = gradient_.slice(0, first, used).view(step.shape);
    }
  }
}

at::Tensor Model::apply(std::size_t layer, const LayerInput& in,
                        const std::function<void()>& on_gathered) const {
  TORCH_CHECK(layers_[layer].layer.reads_table() != in.source.hidden.defined(), "layer ", layer,
              " was planned for another kind of input");
  return LayerRun(layers_[layer].layer, layers_[layer].constants).run(in, on_gathered);
}

at::Tensor Model::forward(Context& context, const Source& features, const Batch& batch,
                          const Dropout& dropout, const std::function<void()>& on_gathered) const {
  Source source = features;
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    const LayerInput in{&context, source, batch.blocks[i], {dropout.rate, dropout.random.at(i)}};
    source = {.hidden = apply(i, in, i == 0 ? on_gathered : nullptr)};
  }
  return source.hidden;
}

std::string Model::encode(const Metadata& metadata) const {
  std::vector<at::Tensor> copies;
  std::vector<NamedArray> arrays;
  for (const auto& [layer, constants] : layers_) {
    LayerRun views(layer, constants);
    for (const auto& [name, array, shape] : layer.saved()) {
      const at::Tensor& copy = copies.emplace_back(views[array].detach().cpu().contiguous());
      arrays.push_back(
          {name, shape, {copy.const_data_ptr<float>(), static_cast<std::size_t>(copy.numel())}});
    }
  }
  static constexpr std::array kMarker{1.0F};
  if (metadata.contains(kNotInPyg))
    arrays.insert(arrays.begin(), {"needs_" + metadata.at(kNotInPyg), {1}, kMarker});
  return encode_safetensors(arrays, metadata);
}

void Model::load(const SafetensorsFile& file, std::size_t layers) const {
  for (const auto& [layer, constants] : std::span(layers_).first(layers)) {
    LayerRun views(layer, constants);
    for (const auto& [name, array, shape] : layer.saved()) {
      std::vector<float> values = file.read(name, shape);
      const at::Tensor view = views[array].detach();
      view.copy_(at::from_blob(values.data(), view.sizes(), at::kFloat));
    }
  }
}

}  // namespace millrace
