#include "engine/nn/learner.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/from_blob.h>
#include <malloc.h>
#include <sys/resource.h>

#include <numeric>

#include <gmock/gmock.h>
#include "engine/nn/model.h"
#include "tests/engine/aten_twins.h"
#include "tests/support/errors.h"
#include "tests/support/graphs.h"
#include "tests/support/variants.h"

namespace millrace {
namespace {

struct Problem {
  Problem(TestGraph its_graph, std::int64_t seed_count, const Fanout& fanout, std::uint64_t hidden)
      : graph(std::move(its_graph)),
        sampler({graph.view()}, {fanout}),
        seeds(seed_count),
        features(graph.view().nodes() * 24),
        labels(graph.view().nodes()),
        config{
            .shape = {24, hidden, 5, fanout.size()},
            .bounds =
                bound_plain_batch(seed_count, {fanout}, labels.size(), graph.neighbors.size()),
            .learning_rate = 0.01,
            .weight_decay = 0.05,
            .dropout = 0.3,
            .seed = 4,
            .threads = 2,
        } {
    const Random random(0, Purpose::kFeatures);
    std::iota(seeds.begin(), seeds.end(), 0);
    for (std::size_t i = 0; i < features.size(); ++i) features[i] = random.at(i).bell();
    for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<Label>(i % 5);
  }

  LearnerData data() const {
    return {{{{reinterpret_cast<const std::byte*>(features.data()), 24}, labels.size()}}, {labels}};
  }

  TestGraph graph;
  CpuSampler sampler;
  std::vector<NodeId> seeds;
  std::vector<float> features;
  std::vector<Label> labels;
  LearnerConfig config;
};

/// The model and Adam from their definitions, on one flat tensor of weights.
class TwinLearner {
 public:
  explicit TwinLearner(Problem& problem) : problem_(&problem) {
    weights_ = Model(problem.config.shape, problem.config.seed).weights().clone().requires_grad_();
    mean_ = square_ = at::zeros(weights_.sizes());
  }

  /// Returns the summed loss, and the gradient of `weight` times that.
  std::pair<double, at::Tensor> step(const Batch& batch, double weight) {
    const LearnerConfig& config = problem_->config;
    const at::Tensor loss = at::cross_entropy_loss(
        logits(batch), twin::indices(batch.seeds()).remainder(5), {}, at::Reduction::Sum);
    loss.mul(weight).backward();
    const at::Tensor gradient = weights_.grad();

    const at::Tensor decayed = gradient.add(weights_.detach(), config.weight_decay);
    ++steps_;
    mean_ = mean_.mul(0.9).add(decayed, 0.1);
    square_ = square_.mul(0.999).add(decayed.square(), 0.001);
    const at::Tensor move = mean_.div(1 - std::pow(0.9, steps_))
                                .div(square_.div(1 - std::pow(0.999, steps_)).sqrt().add(1e-8));
    weights_ = weights_.detach().sub(move, config.learning_rate).requires_grad_();
    return {loss.item<double>(), gradient};
  }

 private:
  at::Tensor logits(const Batch& batch) const {
    const LearnerConfig& config = problem_->config;
    at::Tensor h = at::from_blob(problem_->features.data(), {std::ssize(problem_->labels), 24});
    at::Tensor selves = twin::indices(batch.nodes[0]);
    std::int64_t used = 0;
    for (std::size_t i = 0; i < batch.blocks.size(); ++i) {
      const auto rows = static_cast<std::int64_t>(batch.blocks[i].destinations());
      if (i > 0) selves = at::arange(rows, at::kLong);
      h = twin::mean_and_self(h, batch.blocks[i], selves);
      const auto outputs = static_cast<std::int64_t>(config.shape.outputs(i));
      const at::Tensor layer =
          weights_.narrow(0, used, (h.size(1) + 1) * outputs).view({-1, outputs});
      used += layer.numel();
      std::optional<Dropout> activation;
      if (i + 1 < batch.blocks.size()) {
        activation = {config.dropout, batch.key.random(config.seed, Purpose::kDropout).at(i)};
      }
      h = twin::dense(h, layer.narrow(0, 0, h.size(1)), layer[-1], activation);
    }
    return h;
  }

  Problem* problem_;
  at::Tensor weights_;
  at::Tensor mean_;
  at::Tensor square_;
  int steps_ = 0;
};

TEST(Learner, FollowsAPlainAtenModelAndAdamStepForStep) {
  std::mt19937 generator(1);
  Problem problem(TestGraph::random(800, 9, generator), 50, {4, 4, 4}, 20);
  Learner learner(problem.config, problem.data());
  TwinLearner reference(problem);
  for (std::uint64_t step = 0; step < 5; ++step) {
    const TestBatch batch(problem.sampler, problem.seeds, {Phase::kTrain, 0, step});
    const auto [loss, gradient] = reference.step(batch.view, 0.02);
    learner.learn(batch.view, 0.02);
    EXPECT_NEAR(learner.take_scores().at(0).loss, loss, 1e-4 * loss);
    EXPECT_TRUE(
        twin::close(at::from_blob(learner.gradient().data(), gradient.sizes()), gradient, 1e-3));
    learner.update();
  }
}

TEST(Learner, ExportsAndRestoresTheWeightsThatItKept) {
  std::mt19937 generator(1);
  Problem problem(TestGraph::random(100, 9, generator), 50, {4, 4}, 8);
  Learner learner(problem.config, problem.data());
  const TestBatch batch(problem.sampler, problem.seeds);
  const auto loss = [&] {
    learner.evaluate(batch.view);
    return learner.take_scores().back().loss;
  };
  const double before = loss();
  ASSERT_TRUE(learner.keep_weights());
  const std::string kept = file_of(learner);

  learner.learn(batch.view, 1);
  learner.update();
  EXPECT_EQ(file_of(learner), kept);
  EXPECT_LT(loss(), before);

  learner.gradient()[0] = NAN;
  learner.update();
  EXPECT_FALSE(learner.keep_weights());
  learner.restore_weights();
  EXPECT_EQ(loss(), before);
}

std::vector<float> weights_of(Learner& learner) {
  std::vector<float> weights;
  learner.read_arrays([&](const LearnerArrays& arrays) {
    weights.assign(arrays.at("weights").begin(), arrays.at("weights").end());
  });
  return weights;
}

TEST(Learner, EveryModelsAndTasksGradientIsTheSlopeOfItsLoss) {
  for (const Variant& variant : variants()) {
    const VariantProblem problem(variant);
    Learner learner(problem.config, problem.data());
    // A bias of 0 would put the rows that have no input on ReLU's corner.
    std::vector<float> weights = weights_of(learner);
    for (std::size_t i = 0; i < weights.size(); ++i)
      weights[i] += 0.05F * Random(1, Purpose::kWeights).at(i).bell();
    const auto loss = [&] {
      learner.load_arrays({{"weights", weights},
                           {"adam_mean", weights},
                           {"adam_square", weights},
                           {"best_weights", weights}},
                          0);
      learner.learn(problem.batch, 1);
      return learner.take_scores().at(0).loss;
    };
    const double here = loss();
    const std::vector<float> gradient = learner.read_gradient();
    std::vector<float> sampled;
    std::vector<float> slopes;
    for (std::size_t i = 0; i < weights.size(); i += variant.typed ? 53 : 7) {
      constexpr float kStep = 5e-4F;
      const float middle = std::exchange(weights[i], weights[i] + kStep);
      const double above = loss();
      weights[i] = middle - kStep;
      // The two sides differ where a ReLU's corner is within the step.
      const auto [least, most] = std::minmax({(above - here) / kStep, (here - loss()) / kStep});
      slopes.push_back(static_cast<float>(std::clamp<double>(gradient[i], least, most)));
      sampled.push_back(gradient[i]);
      weights[i] = middle;
    }
    EXPECT_LT(relative_distance(sampled, slopes), 0.005) << variant.name;
  }
}

TEST(Learner, TheEmbeddingsGradientIsTheSlopeOfTheLossForEveryModelAndLoss) {
  for (const Variant& variant : embedded_variants()) {
    const VariantProblem problem(variant);
    Learner learner(problem.config, problem.data());
    const auto loss = [&] {
      learner.learn(problem.batch, 1);
      return learner.take_scores().at(0).loss;
    };
    loss();
    const std::vector<float> gradient = problem.take_embedding_gradient();
    // Along the gradient's signs, so that every value counts, and each in the same direction.
    const auto move = [&](float step) {
      double expected = 0;
      for (std::size_t i = 0; i < gradient.size(); ++i) {
        const float change =
            step * std::copysign(Random(0, Purpose::kWeights).at(i).unit(), gradient[i]);
        problem.embeddings.values[i] += change;
        expected += change * gradient[i];
      }
      return expected;
    };
    move(-5e-5F);
    const double below = loss();
    const double expected = move(1e-4F);
    EXPECT_NEAR((loss() - below) / expected, 1, 0.03) << variant.name;
  }
}

TEST(Embeddings, TakeRowWiseAdagradsStepsWithRepeatedRowsSummed) {
  const Topology topology{{{.rows = 3, .learned = 2}}};
  std::vector<float> memory(Embeddings::bytes_needed(topology) / sizeof(float));
  const Embeddings table = Embeddings::in(memory, topology);
  RowGradients gradient(topology, 3);
  for (int step = 0; step < 2; ++step) {
    gradient.add(std::vector<NodeId>{2, 0, 2}, 0, std::vector<float>{1, 3, 0, 0, 0, 4}.data(), 2);
    for (const int part : {0, 1}) table.update(gradient, 0.5, part, 2);
    gradient.clear();
  }
  // The gradient of row 2 is (1, 7), whose mean square is 25.
  const float steps = 0.5F / 5 + 0.5F / std::sqrt(50.0F);
  EXPECT_THAT(table.values,
              testing::Pointwise(testing::FloatEq(), {0.0F, 0.0F, 0.0F, 0.0F, -steps, -7 * steps}));
}

TEST(Learner, ClipsALongGradientAndTakesItsShareOfTheRate) {
  VariantProblem problem(variants().front());
  problem.config.learning_rate = 0.1;
  problem.config.clip_norm = 0.5;
  Learner learner(problem.config, problem.data());
  const std::vector<float> before = weights_of(learner);
  learner.gradient()[0] = 3;
  learner.gradient()[1] = -4;
  learner.update(0.25);
  learner.read_arrays([](const LearnerArrays& arrays) {
    EXPECT_NEAR(arrays.at("adam_mean")[1], 0.1 * -0.4, 1e-6);
  });
  EXPECT_NEAR(weights_of(learner).at(0), before.at(0) - 0.025, 1e-6);
}

/// A tree, in which no sampled node is met twice within a hop.
Problem worst_case() {
  constexpr NodeId kSeeds = 600;
  std::vector<std::vector<NodeId>> rows(200'000);
  for (NodeId node = 0; node < rows.size(); ++node) {
    for (NodeId i = 0; i < 4; ++i) rows[node].push_back((kSeeds + 4 * node + i) % rows.size());
  }
  return {TestGraph(rows), kSeeds, {4, 4, 4}, 128};
}

TEST(Learner, ABatchAtItsBoundsFitsThePlannedWorkspaceAndLaterStepsTakeNoNewMemory) {
  // Any block of 256 kB or more is now mapped afresh, so that allocating one costs 64 page faults.
  mallopt(M_MMAP_THRESHOLD, 256 << 10);  // NOLINT(concurrency-mt-unsafe): no other thread is busy.
  Problem problem = worst_case();
  const TestBatch batch(problem.sampler, problem.seeds);
  ASSERT_EQ(batch.view.blocks[1].destinations(), problem.config.bounds.layers[1].destinations);
  problem.config.bounds.layers[0] = {batch.view.blocks[0].destinations(),
                                     batch.view.blocks[0].sources.size()};
  Learner exact(problem.config, problem.data());

  const auto page_faults_after = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      exact.learn(batch.view, 1e-3);
      exact.update();
      exact.take_scores();
    }
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
  };
  [[maybe_unused]] const std::int64_t warm = page_faults_after(10);
#ifndef __SANITIZE_ADDRESS__  // Its allocator holds freed memory back, so every step takes new.
  EXPECT_LT(page_faults_after(40) - warm, 40 * 32);
#endif
}

}  // namespace
}  // namespace millrace
