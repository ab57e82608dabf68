#include "tests/support/errors.h"
#include "tests/support/small_job.h"
#include "worker/runner/fork.h"
#include "worker/sampler_loop.h"
#include "worker/trainer_loop.h"

namespace millrace {
namespace {

LoadedJob load(const JobConfig& config) {
  const Dataset dataset = open_dataset(config.dataset);
  return load_job(config, dataset, plan_inputs(config, dataset), {},
                  plan_memory(config, dataset.shape, true, {1ULL << 40, ""}), {});
}

class Guarantee3 : public SmallJob, public testing::WithParamInterface<int> {};

TEST_P(Guarantee3, EveryMixOfSlotsSamplersAndTrainersGivesTheSameModel) {
  config.batches_per_step = GetParam();
  const std::vector<float> alone = train();
  for (config.trainers = 1; config.trainers <= 4; ++config.trainers) {
    std::vector<float> first;
    for (int mix = 0; mix < 16; ++mix) {
      config.samplers = mix % 4 + 1;
      config.queue_slots = mix / 4 + 1;
      const std::vector<float> weights = train();
      if (mix == 0) first = weights;
      ASSERT_EQ(weights, first) << config.trainers << " trainers, mix " << mix;
    }
    EXPECT_THAT(first, testing::Pointwise(testing::FloatNear(1e-5), alone));
  }
  config.trainers = 1;
  ++config.batches_per_step;
  EXPECT_THAT(train(), testing::Not(testing::Pointwise(testing::FloatNear(1e-5), alone)));
}

INSTANTIATE_TEST_SUITE_P(BatchesPerStep, Guarantee3, testing::Range(1, 5));

using Guarantee5 = SmallJob;

TEST_F(Guarantee5, RunningOutOfMemoryIsReportedAndNotTheFailureToSaveThatFollows) {
  const LoadedJob job = load(config);
  Meter meter;
  const Fork sampler([&] { run_sampler(config, job.shared, {}, meter, {}); });
  Fork trainer([&] {
    config.out_dir = dir / "missing";
    TrainerHooks hooks;
    hooks.on_epoch = [](const EpochReport& /*report*/) { throw std::bad_alloc(); };
    hooks.on_saved = [](const SavedModel& /*saved*/) {};
    std::string warning;
    hooks.on_warning = [&](const std::string& text) { warning = text; };
    bool told_before_saving = false;
    hooks.on_failure = [&](const Error& /*error*/) { told_before_saving = warning.empty(); };
    const auto run = [&] {
      try {
        run_trainer(config, job.shared, {}, meter, hooks);
      } catch (...) {
        throw current_error();
      }
    };
    const testing::AssertionResult reported = throws(Kind::kFailed, run, {"out of memory"});
    if (!reported) throw Error(Kind::kFailed, reported.message());
    if (warning.find("errno 2") == std::string::npos) fail(Kind::kFailed, "no second error");
    if (!told_before_saving) fail(Kind::kFailed, "the other hosts were told too late");
  });
  EXPECT_TRUE(trainer.succeeded());
}

}  // namespace
}  // namespace millrace
