#include "engine/nn/learner.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

#include "base/clock.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/graph_sage.h"
#include "engine/nn/safetensors.h"

namespace millrace {
namespace {

constexpr const char* kModelFormatVersion = "1";

/// Adam with PyTorch's defaults: weight decay is added to the gradient.
class Adam {
 public:
  Adam(const Parameters& parameters, double learning_rate, double weight_decay)
      : values_(parameters.values()),
        gradient_(parameters.gradient()),
        mean_(at::zeros_like(values_)),
        square_(at::zeros_like(values_)),
        step_(at::zeros({}, at::kFloat)),
        learning_rate_(learning_rate),
        weight_decay_(weight_decay) {}

  void step() {
    step_.add_(1);
    at::_fused_adam_(values_, gradient_, mean_, square_, {}, step_, learning_rate_, 0.9, 0.999,
                     weight_decay_, 1e-8, /*amsgrad=*/false, /*maximize=*/false);
    gradient_.zero_();
  }

 private:
  at::Tensor values_;
  at::Tensor gradient_;
  at::Tensor mean_;
  at::Tensor square_;
  at::Tensor step_;
  double learning_rate_;
  double weight_decay_;
};

}  // namespace

struct Learner::State {
  State(LearnerConfig given, const RowTable& table, std::span<const Label> node_labels)
      : config(std::move(given)),
        features(table),
        labels(node_labels),
        context(config.threads, config.library,
                workspace_bytes(config.shape, config.bounds, config.threads)),
        parameters(static_cast<std::int64_t>(parameter_count(config.shape)), config.seed),
        model(config.shape, parameters),
        optimizer(parameters, config.learning_rate, config.weight_decay),
        kept(parameters.values().clone()) {}

  /// Returns the summed loss, and fills in all of `score` but the backward time.
  at::Tensor forward(const Batch& batch, double dropout, BatchScore& score) {
    context.reset();
    Stopwatch watch;
    const at::Tensor gathered = mean_and_self(context, features, batch.blocks.front(), batch.nodes);
    score.gather_seconds = watch.lap();

    const at::Tensor logits = model.forward(
        context, batch, gathered, {dropout, batch.key.random(config.seed, Purpose::kDropout)});
    const at::Tensor targets = at::empty({logits.size(0)}, at::kLong);
    std::ranges::transform(batch.seeds(), targets.data_ptr<std::int64_t>(),
                           [&](NodeId seed) { return labels[seed]; });
    at::Tensor loss = at::cross_entropy_loss(logits, targets, {}, at::Reduction::Sum);
    score.loss = loss.item<double>();
    score.correct = logits.argmax(1).eq(targets).sum().item<std::int64_t>();
    score.forward_seconds = watch.lap();
    return loss;
  }

  LearnerConfig config;
  RowTable features;
  std::span<const Label> labels;
  Context context;
  Parameters parameters;
  GraphSage model;
  Adam optimizer;
  at::Tensor kept;
};

Learner::Learner(const LearnerConfig& config, const RowTable& features,
                 std::span<const Label> labels)
    : state_(std::make_unique<State>(config, features, labels)) {}

Learner::~Learner() = default;

BatchScore Learner::learn(const Batch& batch, double weight) {
  BatchScore score;
  const at::Tensor loss = state_->forward(batch, state_->config.dropout, score);
  const Stopwatch watch;
  loss.mul(weight).backward();
  score.backward_seconds = watch.seconds();
  return score;
}

BatchScore Learner::evaluate(const Batch& batch) {
  const at::NoGradGuard no_gradients;
  BatchScore score;
  state_->forward(batch, 0, score);
  return score;
}

std::span<float> Learner::gradient() {
  const at::Tensor& gradient = state_->parameters.gradient();
  return {gradient.data_ptr<float>(), static_cast<std::size_t>(gradient.numel())};
}

void Learner::update() {
  state_->optimizer.step();
}

bool Learner::keep_weights() {
  if (!std::isfinite(state_->parameters.values().sum().item<double>())) return false;
  state_->kept.copy_(state_->parameters.values());
  return true;
}

void Learner::restore_weights() {
  state_->parameters.values().copy_(state_->kept);
}

std::string Learner::export_weights() {
  const at::Tensor present = state_->parameters.values().clone();
  restore_weights();
  const auto weights = state_->model.state_dict();
  state_->parameters.values().copy_(present);

  std::vector<NamedArray> arrays;
  arrays.reserve(weights.size());
  for (const auto& [name, tensor] : weights) {
    arrays.push_back({name,
                      tensor.sizes().vec(),
                      {tensor.const_data_ptr<float>(), static_cast<std::size_t>(tensor.numel())}});
  }
  const ModelShape& shape = state_->config.shape;
  return encode_safetensors(arrays,
                            {{"format", "pt"},
                             {"format_version", kModelFormatVersion},
                             {"model", "sage"},
                             {"aggr", "mean"},
                             {"in_channels", std::to_string(shape.features)},
                             {"hidden_channels", std::to_string(shape.hidden)},
                             {"out_channels", std::to_string(shape.classes)},
                             {"num_layers", std::to_string(shape.layers)},
                             {"dropout", fmt::to_string(state_->config.dropout)},
                             {"feature_dtype", std::string(name_of(state_->features.read_as))}});
}

}  // namespace millrace
