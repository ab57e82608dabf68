#include "engine/nn/learner.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adam.h>

#include <ATen/ops/from_blob.h>

#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/AutogradState.h>

#include <torch/version.h>

#include <algorithm>
#include <cmath>

#include "engine/nn/backend.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/infer.h"
#include "engine/nn/lookup.h"
#include "engine/nn/loss.h"
#include "engine/nn/model.h"
#include "engine/nn/torch_errors.h"

namespace millrace {
namespace {

using NamedTensors = std::map<std::string, at::Tensor>;

/// Adam with PyTorch's defaults: weight decay is added to the gradient.
class Adam {
 public:
  Adam(const Model& model, double learning_rate, double weight_decay)
      : values_(model.weights()),
        gradient_(model.gradient()),
        mean_(at::zeros_like(values_)),
        square_(at::zeros_like(values_)),
        step_(at::zeros({}, values_.options())),
        learning_rate_(learning_rate),
        weight_decay_(weight_decay) {}

  void step(double rate_share) {
    step_.add_(1);
    at::_fused_adam_(values_, gradient_, mean_, square_, {}, step_, learning_rate_ * rate_share,
                     0.9, 0.999, weight_decay_, 1e-8, /*amsgrad=*/false, /*maximize=*/false);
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
  State(LearnerConfig given, LearnerData its_data)
      : config(std::move(given)),
        data(std::move(its_data)),
        backend(make_backend(config, data)),
        model(config.shape, config.seed, backend->context().device()),

        loss(config.objective, backend->context()),
        training_loss(config.training_objective.value_or(config.objective), backend->context()),
        optimizer(model, config.learning_rate, config.weight_decay),
        best(model.weights().clone()),
        updated{{"weights", model.weights()},
                {"adam_mean", optimizer.mean()},
                {"adam_square", optimizer.square()}},
        arrays(updated) {
    set_prior();
    arrays["best_weights"] = best;
    for (NamedTensors& snapshot : snapshots) {
      for (const auto& [name, tensor] : updated) snapshot[name] = tensor.new_empty(tensor.sizes());
    }
  }

  void set_prior() {
    const at::Tensor prior =
        at::from_blob(config.prior.data(), {std::ssize(config.prior)}, at::kFloat);
    model.weights().slice(0, model.weights().numel() - prior.numel()).copy_(prior);
  }

  /// On a GPU, work on the weights is put off until something needs them. The next batch's gather
  /// does not, and so runs beside the all-reduce.
  void put_off(std::function<void()> work) {
    later.push_back(std::move(work));
    if (!config.on_gpu) catch_up();
  }

  State& catch_up() {
    if (later.empty()) return *this;
    backend->follow_sums();
    with_torch_errors([&] {
      for (const std::function<void()>& work : std::exchange(later, {})) work();
    });
    return *this;
  }

  /// Scores the batch and, given a `weight`, adds that much of its gradient. Nothing here reads a
  /// tensor's value, which would make the host wait for a GPU.
  void run(const Batch& given, std::optional<double> weight) {
    const at::AutoGradMode record_gradients(weight.has_value());
    // Or autograd would hand a GPU's backward pass to a thread of its own.
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    Context& context = backend->context();
    context.reset();
    const Loss& its_loss = weight ? training_loss : loss;
    BatchScore score{.key = given.key, .seeds = given.examples(its_loss.objective())};
    write_targets(its_loss.objective(), data.labels, given.labelled(), score.seeds, targets);
    if (!weight) {
      for (const float target : targets) score.outcomes.push_back({.label = target});
    }
    DeviceBatch there;
    backend->begin(given, targets, std::move(score), there);

    const Dropout dropout{weight ? config.dropout : 0,
                          given.key.random(config.seed, Purpose::kDropout)};
    std::vector<Source> features = there.sources();
    for (std::size_t table = 0; table < features.size(); ++table) {
      if (weight && config.input_dropout > 0 && !config.shape.topology.tables[table].of_edges)
        features[table].dropout = {config.input_dropout, dropout.random.at(kMaxLayers)};
    }
    look_up(context, config.shape, data, given, there.batch, features);
    const at::Tensor outputs = model.forward(
        context, features, there.batch, dropout, [&] { backend->end_gather(); }, SIZE_MAX,
        [&] { catch_up(); });
    catch_up();
    const at::Tensor pair_scores = model.score_pairs(context, there.batch);
    const Loss::Scored scored =
        its_loss.score(context, outputs, there, weight.has_value(), pair_scores);
    backend->end_forward();
    if (weight) scored.outputs.backward(scored.gradient.mul_(*weight));
    if (weight && pair_scores.defined())
      pair_scores.backward(scored.slopes.mul(*weight).to(pair_scores.scalar_type()));
    backend->end();
  }

  LearnerConfig config;
  LearnerData data;
  std::vector<float> targets;
  std::unique_ptr<Backend> backend;
  Model model;

  Loss loss;
  Loss training_loss;
  Adam optimizer;
  at::Tensor best;
  NamedTensors updated;  ///< The arrays that a step changes.
  NamedTensors arrays;   ///< Those, and the best weights.
  std::array<NamedTensors, kSnapshots> snapshots;
  at::Tensor inferred;
  std::vector<std::function<void()>> later;
};

Learner::Learner(const LearnerConfig& config, const LearnerData& data)
    : state_(with_torch_errors([&] { return std::make_unique<State>(config, data); })) {}

Learner::~Learner() = default;

void Learner::learn(const Batch& batch, double weight) {
  with_torch_errors([&] { state_->run(batch, weight); });
}

void Learner::evaluate(const Batch& batch) {
  with_torch_errors([&] { state_->run(batch, std::nullopt); });
}

void Learner::set_link_score(const LinkScore& score) {
  state_->loss.set_link_score(score);
}

std::span<const float> Learner::outputs(const Batch& batch) {
  const auto compute = [&](Context& context, const DeviceBatch& there, const auto& gathered) {
    std::vector<Source> sources = there.sources();
    look_up(context, state_->config.shape, state_->data, batch, there.batch, sources);
    return state_->model.forward(context, sources, there.batch, kNoDropout, gathered);
  };
  return infer(*state_->catch_up().backend, batch, state_->inferred, compute);
}

std::span<const float> Learner::score_pairs(const Batch& batch) {
  return infer_scores(*state_->catch_up().backend, state_->model, batch, state_->inferred);
}

std::vector<BatchScore> Learner::take_scores(std::size_t running) {
  return state_->backend->take_scores(running);
}

std::span<float> Learner::gradient() {
  const at::Tensor& gradient = state_->catch_up().model.gradient();
  return {gradient.data_ptr<float>(), static_cast<std::size_t>(gradient.numel())};
}

std::vector<float> Learner::read_gradient() {
  const at::Tensor copy =
      with_torch_errors([&] { return state_->catch_up().model.gradient().cpu(); });
  return {copy.const_data_ptr<float>(), copy.const_data_ptr<float>() + copy.numel()};
}

void Learner::update(double rate_share) {
  state_->put_off([this, rate_share] {
    // As torch.nn.utils.clip_grad_norm_ does.
    if (const std::optional<double> most = state_->config.clip_norm) {
      const at::Tensor& gradient = state_->model.gradient();
      gradient.mul_(gradient.norm().add_(1e-6).reciprocal_().mul_(*most).clamp_max_(1));
    }
    state_->optimizer.step(rate_share);
  });
}

void Learner::start_from(const SafetensorsFile& file, std::size_t layers) {
  with_torch_errors(
      [&] { state_->catch_up().model.load(file, layers, state_->config.shape.topology.typed()); });
}

void Learner::restart() {
  state_->catch_up();
  with_torch_errors([&] {
    for (const auto& [name, tensor] : state_->updated) tensor.zero_();
    state_->model.weights().copy_(Model(state_->config.shape, state_->config.seed).weights());
    state_->set_prior();
    state_->optimizer.set_steps(0);
  });
}

void Learner::take_snapshot(std::size_t place) {
  state_->put_off([this, place] {
    for (const auto& [name, copy] : state_->snapshots.at(place))
      copy.copy_(state_->updated.at(name));
  });
}

void Learner::restore_snapshot(std::size_t place) {
  state_->catch_up();
  with_torch_errors([&] {
    for (const auto& [name, copy] : state_->snapshots.at(place))
      state_->updated.at(name).copy_(copy);
  });
}

bool Learner::keep_weights() {
  state_->catch_up();
  return with_torch_errors([&] {
    if (!std::isfinite(state_->model.weights().sum().item<double>())) return false;
    state_->best.copy_(state_->model.weights());
    return true;
  });
}

void Learner::restore_weights() {
  state_->catch_up();
  with_torch_errors([&] { state_->model.weights().copy_(state_->best); });
}

void Learner::export_weights(const Append& append, Metadata more,
                             const std::vector<NamedArray>& arrays) {
  more.insert(state_->config.metadata.begin(), state_->config.metadata.end());
  with_torch_errors([&] {
    const Model kept(state_->config.shape, 0);
    kept.weights().copy_(state_->best);
    kept.encode(more, arrays, append);
  });
}

void Learner::read_arrays(const std::function<void(const LearnerArrays&)>& read) {
  state_->catch_up();
  std::vector<at::Tensor> copies;
  LearnerArrays arrays;
  for (const auto& [name, tensor] : state_->arrays) {
    const at::Tensor& copy =
        copies.emplace_back(with_torch_errors([there = tensor] { return there.cpu(); }));
    arrays[name] = {copy.const_data_ptr<float>(), static_cast<std::size_t>(copy.numel())};
    if (!std::ranges::all_of(arrays[name], [](float value) { return std::isfinite(value); }))
      return;
  }
  read(arrays);
}

void Learner::load_arrays(const LearnerArrays& arrays, std::uint64_t steps) {
  state_->catch_up();
  with_torch_errors([&] {
    for (const auto& [name, tensor] : state_->arrays) {
      const auto found = arrays.find(name);
      if (found == arrays.end() || std::ssize(found->second) != tensor.numel())
        fail(Kind::kInvalid, "the checkpoint has no {} of this model's size.", name);
      tensor.copy_(
          at::from_blob(const_cast<float*>(found->second.data()), tensor.sizes(), at::kFloat));
    }
    state_->optimizer.set_steps(steps);
  });
}

std::string libtorch_version() {
  return TORCH_VERSION;
}

std::string cpu_kernels_name() {
  return cpu_products_name(CpuContext::usable_bf16_unit());
}

}  // namespace millrace
