#include "engine/nn/learner.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/sum.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/AutogradState.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/gpu/memory.h"
#include "engine/nn/backend.h"
#include "engine/nn/graph_sage.h"
#include "engine/nn/safetensors.h"

namespace millrace {
namespace {

constexpr const char* kModelFormatVersion = "1";

/// How many of the LearnerArrays an update changes.
constexpr std::int64_t kUpdated = 3;

/// Runs `work`, and rethrows libtorch's errors in words, without their pages of backtrace.
template <class Work>
auto plainly(const Work& work) {
  try {
    return work();
  } catch (const c10::OutOfMemoryError& error) {
    // "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has ..."
    constexpr std::string_view kLead = "Tried to allocate ";
    std::string_view asked = error.what_without_backtrace();
    const std::size_t lead = asked.find(kLead);
    asked = lead == std::string_view::npos ? "more" : asked.substr(lead + kLead.size());
    gpu::fail_out_of_memory(asked.substr(0, asked.find(". ")), gpu::Use::kLibraries);
  } catch (const c10::Error& error) {
    const std::string_view message = error.what_without_backtrace();
    for (const char* const sign : {"CUBLAS_STATUS_ALLOC_FAILED", "CUDA error: out of memory"}) {
      if (message.find(sign) != std::string_view::npos)
        gpu::fail_out_of_memory("more", gpu::Use::kLibraries);
    }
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
        step_(at::zeros({}, values_.options())),
        learning_rate_(learning_rate),
        weight_decay_(weight_decay) {}

  void step() {
    step_.add_(1);
    at::_fused_adam_(values_, gradient_, mean_, square_, {}, step_, learning_rate_, 0.9, 0.999,
                     weight_decay_, 1e-8, /*amsgrad=*/false, /*maximize=*/false);
    gradient_.zero_();
  }

  const at::Tensor& mean() const { return mean_; }
  const at::Tensor& square() const { return square_; }
  void set_steps(std::uint64_t steps) { step_.fill_(static_cast<double>(steps)); }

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
  State(LearnerConfig given, const LearnerData& data)
      : config(std::move(given)),
        feature_type(data.features.read_as),
        backend(config.on_gpu ? make_gpu_backend(config, data) : make_cpu_backend(config, data)),
        parameters(static_cast<std::int64_t>(parameter_count(config.shape)), config.seed,
                   backend->context().device()),
        model(config.shape, parameters),
        optimizer(parameters, config.learning_rate, config.weight_decay),
        kept(parameters.values().clone()),
        snapshots(kept.new_empty({kSnapshots, kUpdated, kept.numel()})) {}

  /// As in LearnerArrays.
  std::array<at::Tensor, 4> arrays() const {
    return {parameters.values(), optimizer.mean(), optimizer.square(), kept};
  }

  /// Scores the batch and, given a `weight`, adds that much of its gradient. Nothing here reads a
  /// tensor's value, which would make the host wait for a GPU.
  void run(const Batch& given, std::optional<double> weight) const {
    const at::AutoGradMode record_gradients(weight.has_value());
    // Or autograd would hand a GPU's backward pass to a thread of its own.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    Context& context = backend->context();
    context.reset();
    at::Tensor gathered;
    at::Tensor targets;
    at::Tensor sums;
    const Batch batch = backend->begin(given, gathered, targets, sums);

    const Dropout dropout{weight ? config.dropout : 0,
                          batch.key.random(config.seed, Purpose::kDropout)};
    const at::Tensor logits = model.forward(context, batch, gathered, dropout).to(at::kFloat);
    at::Tensor log_softmax = context.tensor(logits.sizes());
    at::_log_softmax_out(log_softmax, logits.detach(), 1, /*half_to_float=*/false);
    const auto add_up = [](at::Tensor total, const at::Tensor& column) {
      at::sum_out(total, column, at::IntArrayRef{0, 1}, /*keepdim=*/false, at::kDouble);
    };
    add_up(sums[0], log_softmax.gather(1, targets));
    add_up(sums[1], logits.argmax(1, /*keepdim=*/true).eq(targets));
    backend->end_forward();

    // The cross-entropy's gradient, softmax less one-hot, is taken in place in the workspace:
    // autograd would allocate it, and with many classes it is large.
    if (weight) logits.backward(log_softmax.exp_().scatter_(1, targets, -1, "add").mul_(*weight));
    backend->end();
  }

  LearnerConfig config;
  FeatureType feature_type;
  std::unique_ptr<Backend> backend;
  Parameters parameters;
  GraphSage model;
  Adam optimizer;
  at::Tensor kept;
  at::Tensor snapshots;
};

Learner::Learner(const LearnerConfig& config, const LearnerData& data)
    : state_(plainly([&] { return std::make_unique<State>(config, data); })) {}

Learner::~Learner() = default;

void Learner::learn(const Batch& batch, double weight) {
  plainly([&] { state_->run(batch, weight); });
}

void Learner::evaluate(const Batch& batch) {
  plainly([&] { state_->run(batch, std::nullopt); });
}

std::vector<BatchScore> Learner::take_scores(std::size_t running) {
  return state_->backend->take_scores(running);
}

std::span<float> Learner::gradient() {
  const at::Tensor& gradient = state_->parameters.gradient();
  return {gradient.data_ptr<float>(), static_cast<std::size_t>(gradient.numel())};
}

std::vector<float> Learner::read_gradient() {
  const at::Tensor copy = plainly([&] { return state_->parameters.gradient().cpu(); });
  return {copy.const_data_ptr<float>(), copy.const_data_ptr<float>() + copy.numel()};
}

void Learner::update() {
  plainly([&] { state_->optimizer.step(); });
}

void Learner::take_snapshot(std::size_t place) {
  plainly([&] {
    for (std::int64_t i = 0; i < kUpdated; ++i)
      state_->snapshots[static_cast<std::int64_t>(place)][i].copy_(state_->arrays().at(i));
  });
}

void Learner::restore_snapshot(std::size_t place) {
  plainly([&] {
    for (std::int64_t i = 0; i < kUpdated; ++i)
      state_->arrays().at(i).copy_(state_->snapshots[static_cast<std::int64_t>(place)][i]);
  });
}

bool Learner::keep_weights() {
  return plainly([&] {
    if (!std::isfinite(state_->parameters.values().sum().item<double>())) return false;
    state_->kept.copy_(state_->parameters.values());
    return true;
  });
}

void Learner::restore_weights() {
  plainly([&] { state_->parameters.values().copy_(state_->kept); });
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
                             {"feature_dtype", std::string(name_of(state_->feature_type))}});
}

void Learner::read_arrays(const std::function<void(const LearnerArrays&)>& read) {
  std::array<at::Tensor, 4> copies = state_->arrays();
  LearnerArrays arrays;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const at::Tensor& copy = copies.at(i) = plainly([&] { return copies.at(i).cpu(); });
    arrays.at(i) = {copy.const_data_ptr<float>(), static_cast<std::size_t>(copy.numel())};
    if (!std::ranges::all_of(arrays.at(i), [](float value) { return std::isfinite(value); }))
      return;
  }
  read(arrays);
}

void Learner::load_arrays(const LearnerArrays& arrays, std::uint64_t steps) {
  plainly([&] {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      auto* const values = const_cast<float*>(arrays.at(i).data());
      state_->arrays().at(i).copy_(at::from_blob(values, {std::ssize(arrays.at(i))}, at::kFloat));
    }
    state_->optimizer.set_steps(steps);
  });
}

std::string libtorch_version() {
  return TORCH_VERSION;
}

}  // namespace millrace
