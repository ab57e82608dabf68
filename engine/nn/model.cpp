#include "engine/nn/model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <ranges>

#include <ATen/ops/constant_pad_nd.h>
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
    if (step.op == Op::kZeros) return at::zeros(step.shape, at::kFloat);
    const at::Tensor array = (*this)[step.inputs.at(0)];
    if (step.op == Op::kNarrow) result = array.narrow(0, step.number, step.shape[0]);
    if (step.op == Op::kTranspose) result = array.mT();
    if (step.op == Op::kView) result = array.view(step.shape);
    if (step.op == Op::kDivide) result = array.div(step.number);
    if (step.op == Op::kPad) result = at::constant_pad_nd(array, {0, 0, 0, step.number});
    // Not a matrix product, which a GPU might round to TF32.
    if (step.op == Op::kInner) result = array.mul((*this)[step.inputs[1]]).sum(-1).view(step.shape);
    return result;
  }

  Source run(const LayerInput& in, const std::function<void()>& on_gathered) {
    const std::vector<Layer::Step>& steps = layer_->steps();
    const auto reads_input = [&](const Layer::Step& step) {
      return !step.inputs.empty() && layer_->step(step.inputs[0]).op == Op::kInput;
    };
    auto unread = std::ranges::count_if(steps, reads_input);
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].op == Op::kInput) results_[i] = in.sources[steps[i].number].hidden;
      if (steps[i].op <= Op::kInput) continue;
      const Layer::Step& step = steps[i];
      if (step.op >= Op::kAttend && in.before_weights) in.before_weights();
      if (in.output_only_aggregated && i + 1 == steps.size() && step.op == Op::kDense &&
          step.activation == Layer::Activation::kReluAndDropout) {
        return in.context->dense_for_aggregate(results_[static_cast<std::size_t>(step.inputs[0])],
                                               (*this)[step.inputs[1]], (*this)[step.inputs[2]],
                                               {in.dropout.rate, random_of(in)});
      }
      results_[i] = compute(step, in);
      if (reads_input(steps[i]) && --unread == 0 && on_gathered) on_gathered();
    }
    return {.hidden = results_.back().rows, .only_aggregated = in.output_only_aggregated};
  }

 private:
  /// The first table and the first relation take the layer's random numbers as they are.
  Random random_of(const LayerInput& in) const {
    return layer_->table() == 0 ? in.dropout.random
                                : in.dropout.random.at(UINT64_MAX / 2 + layer_->table());
  }

  std::uint32_t rows_in(const LayerInput& in) const {
    if (layer_->scores_pairs()) return in.batch->pair_features.size() / layer_->inputs();
    return in.batch->rows[in.hop][layer_->table()];
  }

  /// In a typed graph, each read of the features drops values of its own.
  Source source_of(Layer::Value value, const LayerInput& in) {
    const Layer::Step& input = layer_->step(value);
    if (input.op == Op::kBatchRows) {
      const std::span values =
          layer_->scores_pairs() ? in.batch->pair_features : in.batch->histories[layer_->table()];
      return {{std::as_bytes(values).data(), static_cast<std::uint64_t>(input.shape[0])},
              in.context->iota(rows_in(in))};
    }
    if (input.op != Op::kInput)
      return {.hidden = results_[static_cast<std::size_t>(value)].rows,
              .only_aggregated = input.only_aggregated};
    Source source = in.sources[input.number];
    if (source.dropout && layer_->model().topology.typed())
      source.dropout->random = source.dropout->random.at(layer_->table()).at(reads_++);
    return source;
  }

  Block block_of(Layer::Value value, std::uint32_t relation, const LayerInput& in) const {
    Block block = in.batch->block(in.hop, relation);
    const Layer::Step& input = layer_->step(value);
    if (input.rows == Layer::Rows::kEdges) block.sources = in.context->iota(block.sources.size());
    if (input.op == Op::kInput && layer_->model().topology.tables[input.number].of_edges)
      block.sources = block.edge_rows;
    return block;
  }

  DenseInput compute(const Layer::Step& step, const LayerInput& in) {
    Context& context = *in.context;
    const Layer::Value first = step.inputs[0];
    const DenseInput& rows = results_[static_cast<std::size_t>(first)];
    const std::uint32_t destinations = rows_in(in);
    const bool fused = step.readers == 1 && step.read_by_dense;
    const Random random = random_of(in);
    std::optional<Dropout> activation;
    if (step.activation != Layer::Activation::kNone)
      activation = {step.activation == Layer::Activation::kRelu ? 0 : in.dropout.rate, random};

    switch (step.op) {
      case Op::kEdgeRows:
        return context.select(source_of(first, in), block_of(first, 0, in).sources);
      case Op::kOwnRows:
        return context.leading_rows(source_of(first, in), destinations);
      case Op::kAggregate: {
        const Source source = source_of(first, in);
        const Block block = block_of(first, step.relation, in);
        if (fused) return context.aggregate_for_dense(source, block, step.reduce, step.with_self);
        return context.aggregate(source, block, step.reduce, step.with_self);
      }
      case Op::kSum:
      case Op::kJoin: {
        std::vector<JoinPart> parts;
        parts.reserve(step.parts.size());
        for (const auto& [input, relation, reduce] : step.parts) {
          const Source source = source_of(input, in);
          parts.push_back(relation ? JoinPart{source, block_of(input, *relation, in), reduce}
                                   : context.own_part(source, destinations));
        }
        if (step.op == Op::kSum) return context.sum(parts);
        return fused ? context.join_for_dense(parts) : context.join(parts);
      }

      case Op::kAttend: {
        const Source source = source_of(first, in);
        const Block block = block_of(first, step.relation, in);
        const Dropout dropout{in.dropout.rate,
                              random.at(std::uint64_t{UINT32_MAX} + step.relation)};
        const at::Tensor queries = (*this)[step.inputs[1]];
        at::Tensor own = (*this)[step.inputs[2]];
        if (own.defined()) own = own.to(at::kFloat);
        if (fused) return context.attend_for_dense(source, block, queries, dropout, own);
        return context.attend(source, block, queries, dropout, own);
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
  std::uint64_t reads_ = 0;
};

}  // namespace

Model::Model(const ModelShape& shape, std::uint64_t seed, at::Device device)
    : weights_(at::zeros({static_cast<std::int64_t>(parameter_count(shape))},
                         at::dtype(at::kFloat).device(device))),
      gradient_(weights_.new_zeros(weights_.sizes())),
      seeds_(shape.topology.seeds) {
  const Random random(seed, Purpose::kWeights);
  std::int64_t used = 0;
  const auto parameter = [&](const Layer::Step& step) {
    const at::Tensor drawn = at::zeros(step.shape, at::kFloat);
    const std::int64_t first = used;
    for (float& value : std::span(drawn.data_ptr<float>(), drawn.numel()))
      value = static_cast<float>(step.centre + step.bound * (2.0 * random.at(used++).unit() - 1));
    at::Tensor leaf = weights_.slice(0, first, used).view(step.shape).copy_(drawn).detach();
    leaf.requires_grad_();
    leaf.mutable_grad() = gradient_.slice(0, first, used).view(step.shape);
    return leaf;
  };
  for (std::vector<Layer>& tables : layers_of(shape)) {
    layers_.emplace_back();
    for (Layer& described : tables) {
      auto& [layer, constants] = layers_.back().emplace_back(std::move(described));
      for (const Layer::Step& step : layer.steps()) {
        at::Tensor& constant = constants.emplace_back();
        if (step.op == Op::kZeros && step.readers > 0) constant = weights_.new_zeros(step.shape);
        if (step.op == Op::kParameter) constant = parameter(step);
      }
    }
  }
}

bool Model::only_aggregates(std::size_t layer, std::uint32_t table) const {
  bool reads = false;
  for (const BoundLayer& bound : layers_[layer]) {
    for (const Layer::Step& step : bound.layer.steps()) {
      if (step.op != Op::kInput || std::cmp_not_equal(step.number, table)) continue;
      if (!step.only_aggregated) return false;
      reads = true;
    }
  }
  return reads;
}

Source Model::apply(std::size_t layer, std::uint32_t table, const LayerInput& in,
                    const std::function<void()>& on_gathered) const {
  const BoundLayer& bound = *std::ranges::find(
      layers_[layer], table, [](const BoundLayer& each) { return each.layer.table(); });
  TORCH_CHECK(bound.layer.reads_table(table) != in.sources[table].hidden.defined(), "layer ", layer,
              " was planned for another kind of input");
  return LayerRun(bound.layer, bound.constants).run(in, on_gathered);
}

at::Tensor Model::forward(Context& context, const std::vector<Source>& features, const Batch& batch,
                          const Dropout& dropout, const std::function<void()>& on_gathered,
                          std::size_t layers, const std::function<void()>& before_weights) const {
  std::vector<Source> sources = features;
  layers = std::min(layers, batch.rows.size());
  for (std::size_t i = 0; i < layers; ++i) {
    LayerInput in{&context, sources,       &batch, i, {dropout.rate, dropout.random.at(i)},
                  false,    before_weights};
    for (const BoundLayer& bound : layers_[i]) {
      const std::uint32_t table = bound.layer.table();
      const bool gathers_last = i == 0 && &bound == &layers_[i].back();
      in.output_only_aggregated = i + 1 < layers && only_aggregates(i + 1, table);
      sources[table] = apply(i, table, in, gathers_last ? on_gathered : nullptr);
    }
  }
  if (seeds_.size() == 1) return sources[seeds_[0]].hidden;
  return at::cat({sources[seeds_[0]].hidden, sources[seeds_[1]].hidden});
}

at::Tensor Model::score_pairs(Context& context, const Batch& batch) const {
  const auto& [layer, constants] = layers_.back().front();
  if (!layer.scores_pairs()) return {};
  return LayerRun(layer, constants).run({&context, {}, &batch, 0, kNoDropout}, nullptr).hidden;
}

void Model::encode(const Metadata& metadata, std::vector<NamedArray> arrays,
                   const Append& append) const {
  const auto others = std::ssize(arrays);
  std::vector<at::Tensor> copies;
  for (const auto& [layer, constants] : layers_ | std::views::join) {
    LayerRun views(layer, constants);
    for (const auto& [name, array, shape, terms] : layer.saved()) {
      const at::Tensor& copy = copies.emplace_back(views[array].detach().cpu().contiguous());
      arrays.push_back(
          {name, shape, std::as_bytes(std::span(copy.const_data_ptr<float>(), copy.numel()))});
    }
  }
  static constexpr std::array kMarker{1.0F};
  if (metadata.contains(kNotInPyg))
    arrays.insert(arrays.begin() + others,
                  {"needs_" + metadata.at(kNotInPyg), {1}, std::as_bytes(std::span(kMarker))});
  write_safetensors(arrays, metadata, append);
}

void Model::load(const SafetensorsFile& file, std::size_t layers, bool partly) const {
  for (const auto& [layer, constants] :
       std::span(layers_).first(std::min(layers, layers_.size())) | std::views::join) {
    LayerRun views(layer, constants);
    for (auto [name, array, shape, terms] : layer.saved()) {
      if (layer.step(array).op == Op::kZeros) continue;
      std::erase_if(terms, [&](const std::string& term) { return !file.has(term); });
      if (terms.empty() && (!partly || file.has(name))) terms = {name};
      const at::Tensor view = views[array].detach();
      for (const std::string& term : terms) {
        std::vector<float> values = file.read(term, shape);
        const at::Tensor read = at::from_blob(values.data(), view.sizes(), at::kFloat);
        view.copy_(term == terms.front() ? read : read.add(view.cpu()));
      }
    }
  }
}

}  // namespace millrace
