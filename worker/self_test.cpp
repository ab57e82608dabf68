#include "worker/self_test.h"

#include <unistd.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "base/huge_buffer.h"
#include "engine/collective/collective.h"
#include "engine/dataset/shape.h"
#include "engine/features/load.h"
#include "engine/gpu/memory.h"
#include "engine/nn/learner.h"
#include "engine/sampling/cpu/sampler.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

constexpr std::uint64_t kNodes = 5000;
constexpr std::uint64_t kMaxDegree = 40;
constexpr std::uint64_t kSeedCount = 128;
constexpr std::uint64_t kRounds = 8;
constexpr std::uint64_t kFeatures = 36;
constexpr std::uint64_t kClasses = 7;

Group group_of_one() {
  return {.allgather = [](const std::string& mine) { return std::vector{mine}; },
          .abandoned = [] { return false; },
          .timeout = std::chrono::minutes(1)};
}

/// The graph and its batches, in memory that can be pinned.
class Trial {
 public:
  Trial() {
    const Random random(0, Purpose::kGraph);
    const std::span offsets = offsets_.as<EdgeOffset>();
    for (std::uint64_t node = 0; node < kNodes; ++node) {
      offsets[node + 1] = offsets[node] + random.at(node).below(kMaxDegree + 1);
      labels_[node] = static_cast<Label>(node % kClasses);
      ranks_[node] = Permutation(kNodes, random)[node];
    }
    const std::span neighbors = neighbors_.as<NodeId>().first(offsets.back());
    for (std::size_t e = 0; e < neighbors.size(); ++e)
      neighbors[e] = random.at(kNodes + e).below(kNodes);
    graph_ = {offsets, neighbors};
    std::iota(seeds_.begin(), seeds_.end(), 0);
  }

  /// The warnings so far, which a check that passed shows as its detail.
  std::string take_warning() { return std::exchange(warning_, {}); }

  Check sampler(GraphLocation location) {
    CpuSampler cpu({graph_}, sampling_);
    const std::unique_ptr<Sampler> gpu =
        make_gpu_sampler({{graph_}, location, sampling_, bounds_, slot(), warn_});
    if (!gpu) return unpinned();
    std::vector<std::byte> expected(slot().size());
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      const BatchKey key{Phase::kTrain, 0, round};
      const std::size_t size = cpu.sample(key, seeds_, expected);
      if (!std::ranges::equal(slot().first(gpu->sample(key, seeds_, slot())),
                              std::span(expected).first(size))) {
        return {"", false, fmt::format("batch {} differs from the CPU's", round)};
      }
    }
    return {"", true, "the same bytes as the CPU's"};
  }

  /// With half of the features in the GPU's cache.
  Check step(FeatureType type, Precision precision, bool pinned) {
    const LearnerData data = data_of(type, pinned);
    if (pinned && gpu::Pin(data.features[0].memory, warn_).on_gpu() == nullptr) return unpinned();
    LearnerConfig config = learner_config();
    Learner cpu(config, data);
    config.on_gpu = true;
    config.precision = precision;
    Learner gpu(config, data);
    const Batch batch = next_batch();
    cpu.learn(batch, 1);
    gpu.learn(batch, 1);
    const double loss = gpu.take_scores().at(0).loss / cpu.take_scores().at(0).loss;

    const std::vector<float> expected = cpu.read_gradient();
    const std::vector<float> actual = gpu.read_gradient();
    double difference = 0;
    double size = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      difference += std::pow(actual[i] - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    // An activation within rounding of 0 may fall on either side of its ReLU.
    const double allowed = precision == Precision::kBf16 ? 0.1 : 2e-3;
    const double error = std::sqrt(difference / size);
    return {"", error < allowed && std::abs(loss - 1) < allowed,
            fmt::format("gradient off the CPU's by {:.1e} and loss by {:.1e}, of {:.0e} allowed",
                        error, std::abs(loss - 1), allowed)};
  }

  Check learning(bool on_gpu) {
    const std::unique_ptr<Collective> collective =
        on_gpu ? make_nccl_collective(group_of_one())
               : std::make_unique<Collective>(group_of_one());
    LearnerConfig config = learner_config();
    config.on_gpu = on_gpu;
    Learner learner(config, data_of(FeatureType::kF32, /*pinned=*/true));
    const Batch batch = next_batch();
    for (int step = 0; step < 30; ++step) {
      learner.learn(batch, 1.0 / kSeedCount);
      collective->sum_gradient(learner.gradient());
      learner.update();
    }
    const std::vector<BatchScore> scores = learner.take_scores();
    collective->leave();
    const double first = scores.front().loss / kSeedCount;
    const double last = scores.back().loss / kSeedCount;
    return {"", last < first / 2, fmt::format("the loss goes from {:.2f} to {:.2f}", first, last)};
  }

 private:
  static Check unpinned() { return {"", false, "memory cannot be pinned", /*skipped=*/true}; }

  std::span<std::byte> slot() const { return slot_.as<std::byte>(); }

  Batch next_batch() {
    CpuSampler({graph_}, sampling_).sample({}, seeds_, slot());
    return read_batch(slot());
  }

  LearnerConfig learner_config() {
    return {.shape = {.features = kFeatures, .hidden = 32, .classes = kClasses, .layers = 3},
            .bounds = bounds_,
            .learning_rate = 0.01,
            .dropout = 0.2,
            .await =
                [this](const std::function<bool()>& done) { alone_.await(done, "finish a batch"); },
            .warn = warn_};
  }

  LearnerData data_of(FeatureType type, bool pinned) {
    const std::span table = features_.as<std::byte>().first(kNodes * kFeatures * size_of(type));
    random_features(kNodes, kFeatures, type, table, {});
    return {{{.table = {table.data(), kFeatures, type, type, {.ranks = ranks_.data()}},
              .rows = kNodes,
              .memory = pinned ? table : std::span<std::byte>(),
              .gpu_cache_rows = kNodes / 2}},
            {labels_},
            slot()};
  }

  Sampling sampling_{.fanout = {5, 25, 10},
                     .topology = DatasetShape{kNodes, kNodes * kMaxDegree}.topology()};
  BatchBounds bounds_ = bound_batch(kSeedCount, sampling_);
  HugeBuffer offsets_{(kNodes + 1) * sizeof(EdgeOffset), "the self-test"};
  HugeBuffer neighbors_{kNodes * kMaxDegree * sizeof(NodeId), "the self-test"};
  HugeBuffer features_{kNodes * kFeatures * sizeof(float), "the self-test"};
  HugeBuffer slot_{bounds_.bytes(), "the self-test"};
  Graph graph_;
  std::vector<Label> labels_ = std::vector<Label>(kNodes);
  std::vector<std::uint32_t> ranks_ = std::vector<std::uint32_t>(kNodes);
  std::vector<NodeId> seeds_ = std::vector<NodeId>(kSeedCount);
  Collective alone_{group_of_one()};
  std::string warning_;
  Warn warn_ = [this](const std::string& text) { warning_ = text; };
};

}  // namespace

std::vector<Check> self_test(Device device) {
  Trial trial;
  std::vector<Check> checks;
  const auto run = [&](const char* name, const std::function<Check()>& check) {
    try {
      checks.push_back(check());
    } catch (...) {
      checks.push_back({"", false, current_error().what()});
    }
    checks.back().name = name;
    if (const std::string warning = trial.take_warning(); !warning.empty())
      checks.back().detail += "; " + warning;
    remove_openmp_registration(getpid());
    return checks.back().passed;
  };
  if (!device.is_gpu()) {
    run("training", [&] { return trial.learning(/*on_gpu=*/false); });
    return checks;
  }
  const auto start = [&] {
    select_gpu(device);
    return Check{"", true, "a context was created"};
  };
  if (!run("start", start)) return checks;
  using enum FeatureType;
  run("sampler, graph on the GPU", [&] { return trial.sampler(GraphLocation::kGpu); });
  run("sampler, graph pinned", [&] { return trial.sampler(GraphLocation::kHost); });
  run("step, f32 pinned", [&] { return trial.step(kF32, Precision::kF32, /*pinned=*/true); });
  run("step, f16 staged", [&] { return trial.step(kF16, Precision::kF32, /*pinned=*/false); });
  run("step in bf16", [&] { return trial.step(kF16, Precision::kBf16, /*pinned=*/false); });
  run("training, one NCCL rank", [&] { return trial.learning(/*on_gpu=*/true); });
  return checks;
}

}  // namespace millrace
