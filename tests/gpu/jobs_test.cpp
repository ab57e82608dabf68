#include "engine/collective/collective.h"
#include "tests/support/errors.h"
#include "tests/support/small_job.h"
#include "worker/runner/fork.h"
#include "worker/self_test.h"

namespace millrace {
namespace {

using testing::FloatNear;
using testing::Pointwise;

class GpuJob : public SmallJob {
 protected:
  void SetUp() override {
    gpus = list_gpus_in_a_fork();
    if (gpus.gpus.empty()) GTEST_SKIP() << gpus.why_none;
    SmallJob::SetUp();
  }
};

TEST_F(GpuJob, AGpuSamplerGivesACpuTrainerTheSameWeightsBitForBit) {
  const std::vector<float> expected = train();
  config.samplers = 2;
  config.sampler_devices = {{0}, kCpu};
  EXPECT_EQ(train(), expected);
  config.samplers = 1;
  config.sampler_devices = {{0}};
  EXPECT_EQ(train(), expected);
  EXPECT_GT(result.samplers[0].gpu_bytes, 0U);
}

TEST_F(GpuJob, AGpuTrainerGivesTheCpusWeightsToRoundingWhateverThePlumbing) {
  config.batches_per_step = 2;
  const std::vector<float> on_cpu = train();
  config.trainer_devices = {{0}};
  const std::vector<float> expected = train();
  EXPECT_THAT(expected, Pointwise(FloatNear(1e-4), on_cpu));
  EXPECT_EQ(result.trainers[0].cache_misses, 0U);

  config.sampler_devices = {{0}};
  config.queue_slots = 3;
  config.cache_percentage = 0.1;
  for (const FeatureStore store : {FeatureStore::kMemory, FeatureStore::kMapped}) {
    config.feature_store = store;
    EXPECT_EQ(train(), expected);
    EXPECT_GT(result.trainers[0].cache_hits, result.trainers[0].cache_misses / 9);
    EXPECT_GT(result.trainers[0].cache_misses, 0U);
  }
}

TEST_F(GpuJob, SeveralGpuTrainersOnOneSlotGiveOnesWeightsToRounding) {
  if (nccl_version() == "played by UCC" && ucc_version() == "not in this build")
    GTEST_SKIP() << "the host plays NCCL with UCC, which this build lacks";
  config.batches_per_step = 3;
  config.trainer_devices = {{0}};
  const std::vector<float> alone = train();
  config.trainers = 2;
  config.trainer_devices = {{0}, {gpus.gpus.size() > 1 ? 1 : 0}};
  EXPECT_THAT(train(), Pointwise(FloatNear(1e-4), alone));
}

TEST_F(GpuJob, PassesTheDoctorsSelfTest) {
  Fork doctor([] {
    const std::vector<Check> checks = self_test({0});
    for (const Check& check : checks) {
      if (!check.passed) fail(Kind::kFailed, "{}: {}", check.name, check.detail);
    }
    if (checks.size() < 7) fail(Kind::kFailed, "checks are missing");
  });
  EXPECT_TRUE(doctor.succeeded());
}

}  // namespace
}  // namespace millrace
