#include "engine/nn/learner.h"

#include <cmath>
#include <numeric>

#include "engine/features/cache.h"
#include "engine/features/load.h"
#include "engine/nn/footprint.h"
#include "engine/nn/layer_runner.h"
#include "tests/gpu/on_gpu.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/graphs.h"
#include "tests/support/variants.h"

namespace millrace {
namespace {

constexpr std::uint64_t kNodes = 3000;
constexpr std::uint64_t kWidth = 24;

struct Trained {
  std::vector<BatchScore> scores;
  std::string weights;
  std::uint64_t gpu_bytes = 0;
};

class GpuLearner : public OnGpu {
 protected:
  GpuLearner() {
    random_features(kNodes, kWidth, FeatureType::kF32, table.as<std::byte>(), {});
    for (NodeId node = 0; node < kNodes; ++node) {
      labels[node] = static_cast<Label>(node % 5);
      ranks[node] = Permutation(kNodes, {1, Purpose::kCache})[node];
    }
    std::iota(seeds.begin(), seeds.end(), 0);
    config.await = [](const std::function<bool()>& done) {
      while (!done()) {
      }
    };
    config.warn = warn;
  }

  /// Every batch passes through one slot, which is spoilt as soon as the learner has returned.
  Trained train(int steps = 6) {
    Learner learner(config, data);
    Trained outcome{.scores = {}, .weights = {}, .gpu_bytes = gpu_bytes_held()};
    CpuSampler sampler({graph.view()}, {fanout, 0});
    for (int step = 0; step <= steps; ++step) {
      sampler.sample({Phase::kTrain, 0, static_cast<std::uint64_t>(step)}, seeds,
                     slot.as<std::byte>());
      const Batch batch = read_batch(slot.as<std::byte>());
      expected_hits.push_back(0);
      for (const auto& [place, rows] : batch.feature_rows())
        expected_hits.back() += count_hits({nullptr, stored.gpu_cache_rows, ranks.data()}, rows);
      if (step < steps) {
        learner.learn(batch, 0.02);
        learner.update();
      } else {
        learner.evaluate(batch);
      }
      std::ranges::fill(slot.as<std::byte>(), std::byte{0xFF});
    }
    outcome.scores = learner.take_scores();
    EXPECT_TRUE(learner.keep_weights());
    outcome.weights = file_of(learner);
    return outcome;
  }

  std::mt19937 generator{1};
  TestGraph graph = TestGraph::random(kNodes, 9, generator);
  Fanout fanout{4, 4, 4};
  std::vector<NodeId> seeds = std::vector<NodeId>(50);
  std::vector<Label> labels = std::vector<Label>(kNodes);
  std::vector<std::uint32_t> ranks = std::vector<std::uint32_t>(kNodes);
  std::vector<std::uint64_t> expected_hits;
  LearnerConfig config{.shape = {kWidth, 20, 5, 3},
                       .bounds = bound_plain_batch(50, {fanout}, kNodes, graph.neighbors.size()),
                       .learning_rate = 0.01,
                       .weight_decay = 0.05,
                       .dropout = 0.3,
                       .on_gpu = true};
  HugeBuffer table{kNodes * kWidth * sizeof(float), "a test"};
  HugeBuffer slot{config.bounds.bytes(), "a test"};
  LearnerData data{{{.table = {.data = table.as<std::byte>().data(),
                               .width = kWidth,
                               .cache = {.ranks = ranks.data()}},
                     .rows = kNodes,
                     .file = "feat.bin",
                     .memory = table.as<std::byte>(),
                     .gpu_cache_rows = kNodes / 4}},
                   {labels},
                   slot.as<std::byte>()};
  FeatureData& stored = data.features[0];  // NOLINT(*-avoid-const-or-ref-data-members)
};

TEST_F(GpuLearner, FollowsTheCpusStepForStepInEveryPrecision) {
  config.on_gpu = false;
  const Trained expected = train();
  config.on_gpu = true;
  for (const auto& [precision, tolerance] :
       {std::pair(Precision::kF32, 1e-4), {Precision::kTf32, 1e-2}, {Precision::kBf16, 3e-2}}) {
    config.precision = precision;
    const Trained actual = train();
    ASSERT_EQ(actual.scores.size(), expected.scores.size());
    for (std::size_t i = 0; i < expected.scores.size(); ++i) {
      EXPECT_NEAR(actual.scores[i].loss / expected.scores[i].loss, 1, tolerance)
          << name_of(precision) << ", batch " << i;
      EXPECT_NEAR(actual.scores[i].correct, expected.scores[i].correct,
                  precision == Precision::kF32 ? 0 : 5);
    }
  }
}

TEST_F(GpuLearner, EveryModelAndTaskGivesTheCpusLossGradientAndOutcomes) {
  std::vector<double> bf16_errors;
  for (const Variant& variant : variants()) {
    SCOPED_TRACE(variant.name);
    VariantProblem problem(variant);
    Learner cpu(problem.config, problem.data());
    cpu.learn(problem.batch, 1);
    cpu.evaluate(problem.batch);
    const std::vector<BatchScore> expected = cpu.take_scores();
    const std::vector<float> gradient = cpu.read_gradient();
    problem.config.on_gpu = true;
    problem.config.await = config.await;
    for (const auto& [precision, tolerance] :
         {std::pair(Precision::kF32, 2e-3), {Precision::kBf16, 0.1}}) {
      problem.config.precision = precision;
      Learner gpu(problem.config, problem.data(1));
      gpu.learn(problem.batch, 1);
      gpu.evaluate(problem.batch);
      const std::vector<BatchScore> actual = gpu.take_scores();
      EXPECT_NEAR(actual.at(0).loss / expected[0].loss, 1, tolerance / 10);
      const double error = relative_distance(gpu.read_gradient(), gradient);
      EXPECT_LT(error, precision == Precision::kBf16 ? 0.2 : tolerance) << name_of(precision);
      if (precision == Precision::kBf16) bf16_errors.push_back(error);
      ASSERT_EQ(actual.at(1).outcomes.size(), expected[1].outcomes.size());
      for (std::size_t i = 0; precision == Precision::kF32 && i < expected[1].outcomes.size(); ++i)
        ASSERT_NEAR(actual[1].outcomes[i].prediction, expected[1].outcomes[i].prediction,
                    1e-3 * (1 + std::abs(expected[1].outcomes[i].prediction)));
    }
  }
  // Rounding that takes a value across ReLU's corner changes a gradient by up to 15 %.
  // Rounding alone is 0.4 % a value, and a fault in a shared operation would raise them all.
  std::ranges::sort(bf16_errors);
  EXPECT_LT(bf16_errors[bf16_errors.size() / 4], 0.01);
  EXPECT_LT(bf16_errors[bf16_errors.size() / 2], 0.025);
}

TEST_F(GpuLearner, EmbeddingsGetTheCpusGradientFromEveryModelAndLoss) {
  for (const Variant& variant : embedded_variants()) {
    VariantProblem problem(variant);
    Learner(problem.config, problem.data()).learn(problem.batch, 1);
    const std::vector<float> expected = problem.take_embedding_gradient();
    problem.config.on_gpu = true;
    problem.config.await = config.await;
    for (const auto& [precision, tolerance] :
         {std::pair(Precision::kF32, 2e-3), {Precision::kBf16, 0.2}}) {
      problem.config.precision = precision;
      Learner(problem.config, problem.data(1)).learn(problem.batch, 1);
      EXPECT_LT(relative_distance(problem.take_embedding_gradient(), expected), tolerance)
          << variant.name;
    }
  }
}

TEST_F(GpuLearner, OneLayerOverATableGivesTheCpusRowsFromEveryStore) {
  const TempDir dir;
  for (const Variant& variant : variants()) {
    if (variant.typed) continue;  // Its layers read tables of other widths.
    VariantProblem problem(variant);
    problem.config.shape.features =
        problem.config.shape.hidden;  // So that the table suits each layer.
    for (BatchBounds::Layer& layer : problem.config.bounds.layers)
      layer = problem.config.bounds.layers[0];
    problem.config.await = config.await;
    LearnerData rows = problem.data();
    rows.features[0].table.width = problem.config.shape.hidden;
    Learner untrained(problem.config, rows);
    write_text(dir / "model", file_of(untrained));
    const SafetensorsFile weights{InputFile(dir / "model")};
    problem.config.shape.layer_wise = true;
    for (std::size_t layer = 0; layer < 3; ++layer) {
      problem.config.on_gpu = false;
      LayerRunner cpu(problem.config, rows, weights, layer + 1);
      problem.config.on_gpu = true;
      rows.features[0].gpu_cache_rows = layer % 2 * VariantProblem::kNodes;
      LayerRunner gpu(problem.config, rows, weights, layer + 1);
      EXPECT_LT(relative_distance(gpu.run_layer(problem.batch, layer, 0),
                                  cpu.run_layer(problem.batch, layer, 0)),
                1e-5)
          << variant.name;
    }
  }
}

TEST_F(GpuLearner, NeitherTheCacheNorPinningChangesABitOfTheWeights) {
  const std::string expected = train().weights;
  for (const bool pinned : {true, false}) {
    if (!pinned) stored.memory = data.batch_memory = {};
    for (const std::uint64_t rows :
         {std::uint64_t{0}, std::uint64_t{1}, kNodes / 2, kNodes - 1, kNodes, 2 * kNodes}) {
      stored.gpu_cache_rows = rows;
      expected_hits.clear();
      const Trained outcome = train();
      EXPECT_EQ(outcome.weights, expected) << rows << " rows, pinned " << pinned;
      for (std::size_t i = 0; i < outcome.scores.size(); ++i) {
        const BatchScore& score = outcome.scores[i];
        EXPECT_EQ(score.cache_hits, expected_hits[i]);
        EXPECT_EQ(score.moved_bytes > 0, score.cache_misses > 0);
        EXPECT_LE(score.moved_bytes, score.cache_misses * kWidth * sizeof(float));
      }
    }
  }
}

TEST_F(GpuLearner, AMappedF32TableReadAsF16GivesWhatItsConvertedCopyDoes) {
  stored.table.read_as = FeatureType::kF16;
  stored.memory = {};
  const std::string mapped = train().weights;
  stored.memory = table.as<std::byte>().first(kNodes * kWidth * sizeof(Half));
  random_features(kNodes, kWidth, FeatureType::kF16, stored.memory, {});
  stored.table.stored = FeatureType::kF16;
  EXPECT_EQ(train().weights, mapped);
}

TEST_F(GpuLearner, AnInt8TableGivesTheCpusLossFromEveryStore) {
  stored.memory = table.as<std::byte>().first(table_bytes(FeatureType::kInt8, kNodes, kWidth));
  random_features(kNodes, kWidth, FeatureType::kInt8, stored.memory, {});
  stored.table = RowTable::over(stored.memory, kWidth, FeatureType::kInt8, FeatureType::kInt8);
  config.on_gpu = false;
  const double expected = train().scores.back().loss;
  config.on_gpu = true;
  const Trained fetched = train();
  EXPECT_NEAR(fetched.scores.back().loss / expected, 1, 1e-4);
  stored.memory = {};
  EXPECT_EQ(train().weights, fetched.weights);
}

TEST_F(GpuLearner, ArraysThatAreAllocatedApartGiveTheSameWeights) {
  const std::string expected = train().weights;
  if (secure_getenv("MILLRACE_GPU_SEPARATE_ARRAYS")) GTEST_SKIP() << "they are apart in every test";
  setenv("MILLRACE_GPU_SEPARATE_ARRAYS", "1", 1);  // NOLINT(*-mt-unsafe)
  EXPECT_EQ(train().weights, expected);
  unsetenv("MILLRACE_GPU_SEPARATE_ARRAYS");  // NOLINT(*-mt-unsafe)
}

TEST_F(GpuLearner, ABadValueInAMappedTableIsRefusedWithItsRow) {
  table.as<float>()[7 * kWidth + 3] = NAN;
  stored.memory = {};
  for (stored.gpu_cache_rows = 0; stored.gpu_cache_rows <= kNodes;
       stored.gpu_cache_rows += kNodes) {
    EXPECT_TRUE(
        throws(Kind::kInvalid, [&] { train(); }, {"feat.bin holds NaN at row 7, column 3"}));
  }
}

TEST_F(GpuLearner, ABatchAtItsBoundsFitsThePlannedMemory) {
  CpuSampler sampler({graph.view()}, {fanout, 0});
  const TestBatch batch(sampler, seeds);
  for (std::size_t layer = 0; layer < fanout.size(); ++layer) {
    const Block& block = batch.view.blocks[layer];
    config.bounds.layers[layer] = {block.destinations(), block.sources.size()};
  }
  config.shape.hidden = 2048;  // So that the tensors dwarf the slack.
  stored.gpu_cache_rows = kNodes;
  for (const Precision precision : {Precision::kF32, Precision::kBf16}) {
    config.precision = precision;
    Learner learner(config, data);
    EXPECT_LE(gpu_bytes_held(),
              gpu_learner_bytes(config.shape, config.bounds) + table.as<std::byte>().size());
    learner.learn(batch.view, 1);
    EXPECT_TRUE(std::isfinite(learner.take_scores().at(0).loss));
    config.shape.hidden = 64;  // The host is slow in bf16.
  }
}

TEST_F(GpuLearner, RunningOutOfMemorySaysWhatWasAskedWhatHoldsTheRestAndWhichFlagToLower) {
  config.bounds.layers.front() = {10'000'000'000, config.bounds.layers.front().edges};
  EXPECT_TRUE(throws(
      Kind::kFailed, [&] { train(); },
      {"is out of memory", " TB was asked for the trainer's workspace", "lower --batch-size"}));
  const gpu::Buffer cache(3'000'000, gpu::Use::kCache);
  EXPECT_TRUE(throws(Kind::kFailed, [&] { train(); },
                     {"3 MB  the feature cache", "lower --cache-percentage"}));
  config.bounds = bound_plain_batch(50, {fanout}, kNodes, graph.neighbors.size());
  EXPECT_EQ(train().scores.size(), 7U) << "the failure must not stay on CUDA's record";
}

}  // namespace
}  // namespace millrace
