#include <list>

#include "engine/dataset/generate.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/ranks.h"
#include "worker/sampler_loop.h"
#include "worker/trainer_loop.h"

namespace millrace {
namespace {

LoadedJob load(const JobConfig& config) {
  const Dataset dataset = open_dataset(config.dataset);
  return load_job(config, dataset, plan_memory(config, dataset.shape, true, {1ULL << 40, ""}), {});
}

/// Runs the real loops as processes, and returns the saved weights.
std::vector<float> train(const JobConfig& config) {
  const LoadedJob job = load(config);
  const ForkRendezvous rendezvous(config.trainers);
  std::list<Fork> workers;
  Meter meter;
  for (int rank = 0; rank < config.trainers; ++rank) {
    workers.emplace_back([&] {
      const auto ignore = [](const auto& /*news*/) {};
      run_trainer(config, job.shared, rank, meter,
                  {rendezvous.join(rank), ignore, ignore, ignore, ignore});
    });
  }
  for (int rank = 0; rank < config.samplers; ++rank) {
    workers.emplace_back([&] { run_sampler(config, job.shared, rank, meter); });
  }
  for (Fork& worker : workers) {
    if (!worker.succeeded()) fail(Kind::kFailed, "a worker failed");
  }

  const Path path = config.out_dir / "model.safetensors";
  std::vector<float> weights(parameter_count(model_shape(config, job.shared.shape)));
  const InputFile file(path);
  file.read(file.size() / sizeof(float) - weights.size(), std::span(weights));
  std::filesystem::remove(path);
  return weights;
}

class Loops : public testing::Test {
 protected:
  void SetUp() override {
    generate_dataset({.nodes = 400, .feature_dim = 8, .classes = 4}, dir / "graph", {});
    config.dataset = dir / "graph";
    config.out_dir = dir.path();
    config.fanout = {3, 3};
    config.batch_size = 13;  // Seven batches, the last of two seeds.
    config.hidden = 8;
    config.epochs = 2;
    config.learning_rate = 0.01;
    config.dropout = 0.5;
  }

  TempDir dir;
  JobConfig config;
};

class Guarantee3 : public Loops, public testing::WithParamInterface<int> {};

TEST_P(Guarantee3, EveryMixOfSlotsSamplersAndTrainersGivesTheSameModel) {
  config.batches_per_step = GetParam();
  const std::vector<float> alone = train(config);
  for (config.trainers = 1; config.trainers <= 4; ++config.trainers) {
    std::vector<float> first;
    for (int mix = 0; mix < 16; ++mix) {
      config.samplers = mix % 4 + 1;
      config.queue_slots = mix / 4 + 1;
      const std::vector<float> weights = train(config);
      if (mix == 0) first = weights;
      ASSERT_EQ(weights, first) << config.trainers << " trainers, mix " << mix;
    }
    EXPECT_THAT(first, testing::Pointwise(testing::FloatNear(1e-5), alone));
  }
  config.trainers = 1;
  ++config.batches_per_step;
  EXPECT_THAT(train(config), testing::Not(testing::Pointwise(testing::FloatNear(1e-5), alone)));
}

INSTANTIATE_TEST_SUITE_P(BatchesPerStep, Guarantee3, testing::Range(1, 5));

using Guarantee5 = Loops;

TEST_F(Guarantee5, RunningOutOfMemoryIsReportedAndNotTheFailureToSaveThatFollows) {
  const LoadedJob job = load(config);
  Meter meter;
  const Fork sampler([&] { run_sampler(config, job.shared, 0, meter); });
  Fork trainer([&] {
    config.out_dir = dir / "missing";
    TrainerHooks hooks;
    hooks.on_epoch = [](const EpochReport& /*report*/) { throw std::bad_alloc(); };
    std::string warning;
    hooks.on_warning = [&](const std::string& text) { warning = text; };
    const auto run = [&] {
      try {
        run_trainer(config, job.shared, 0, meter, hooks);
      } catch (...) {
        throw current_error();
      }
    };
    const testing::AssertionResult reported = throws(Kind::kFailed, run, {"out of memory"});
    if (!reported) throw Error(Kind::kFailed, reported.message());
    if (warning.find("errno 2") == std::string::npos) fail(Kind::kFailed, "no second error");
  });
  EXPECT_TRUE(trainer.succeeded());
}

}  // namespace
}  // namespace millrace
