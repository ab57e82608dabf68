#include "engine/nn/learner.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

#include "base/clock.h"
#include "base/error.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/graph_sage.h"
#include "engine/nn/safetensors.h"

namespace millrace {
namespace {

constexpr const char* kModelFormatVersion = "1";

/// Runs `work`, and rethrows libtorch's errors in words, without their pages of backtrace.
template <class Work>
auto plainly(const Work& work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    const std::string_view message = error.what_without_backtrace();
    if (message.find("can't allocate memory") == std::string_view::npos)
      fail(Kind::kFailed, "libtorch: {}", message);
    fail(Kind::kFailed, "out of memory: lower --batch-size, --fanout or --hidden.\n{}", message);
  }
}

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

  /// Scores the batch and, given a `weight`, adds that much of its gradient.
  BatchScore run(const Batch& batch, std::optional<double> weight) {
    const at::AutoGradMode record_gradients(weight.has_value());
    context.reset();
    BatchScore score;
    Stopwatch watch;
    const at::Tensor gathered = mean_and_self(context, features, batch.blocks.front(), batch.nodes);
    score.gather_seconds = watch.lap();

    const Dropout dropout{weight ? config.dropout : 0,
                          batch.key.random(config.seed, Purpose::kDropout)};
    const at::Tensor logits = model.forward(context, batch, gathered, dropout);
    const at::Tensor targets = at::empty({logits.size(0), 1}, at::kLong);
    std::ranges::transform(batch.seeds(), targets.data_ptr<std::int64_t>(),
                           [&](NodeId seed) { return labels[seed]; });
    at::Tensor log_softmax = context.tensor(logits.sizes());
    at::_log_softmax_out(log_softmax, logits.detach(), 1, /*half_to_float=*/false);
    score.loss = -log_softmax.gather(1, targets).sum(at::kDouble).item<double>();
    score.correct = logits.argmax(1, /*keepdim=*/true).eq(targets).sum().item<std::int64_t>();
    score.forward_seconds = watch.lap();

    // The cross-entropy's gradient, softmax less one-hot, is taken in place in the workspace:
    // autograd would allocate it, and with many classes it is large.
    if (weight) logits.backward(log_softmax.exp_().scatter_(1, targets, -1, "add").mul_(*weight));
    score.backward_seconds = watch.lap();
    return score;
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
    : state_(plainly([&] { return std::make_unique<State>(config, features, labels); })) {}

Learner::~Learner() = default;

BatchScore Learner::learn(const Batch& batch, double weight) {
  return plainly([&] { return state_->run(batch, weight); });
}

BatchScore Learner::evaluate(const Batch& batch) {
  return plainly([&] { return state_->run(batch, std::nullopt); });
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
  const auto weights = plainly([&] {
    const at::Tensor present = state_->parameters.values().clone();
    restore_weights();
    auto copies = state_->model.state_dict();
    state_->parameters.values().copy_(present);
    return copies;
  });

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
