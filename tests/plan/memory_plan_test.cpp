#include "plan/memory_plan.h"

#include "tests/support/configs.h"
#include "tests/support/errors.h"
#include "tests/support/sizes.h"

namespace millrace {
namespace {

class Mag240m : public testing::Test {
 protected:
  void SetUp() override {
    config.fanout = {25, 10};
    config.batch_size = 1024;
    config.hidden = 256;
    config.queue_slots = 4;
  }

  MemoryPlan plan(std::uint64_t bytes) const {
    return plan_memory(config, shape, true, {bytes, "here"});
  }

  JobConfig config = least_config();
  DatasetShape shape{121'751'666,      1'297'748'926, 768, 153, {1'112'392, 138'949, 88'092},
                     FeatureType::kF16};
};

TEST_F(Mag240m, FeaturesAreMappedFirstAndTheGraphOnlyThen) {
  const MemoryPlan roomy = plan(256 * kGB);
  EXPECT_FALSE(roomy.features_mapped || roomy.graph_mapped);
  EXPECT_EQ(roomy.items[1].bytes, 121'751'666ULL * 768 * 2);
  EXPECT_FALSE(plan(roomy.total()).features_mapped);
  EXPECT_TRUE(plan(roomy.total() - 1).features_mapped);
  EXPECT_FALSE(plan(24 * kGB).graph_mapped);
  EXPECT_TRUE(plan(4 * kGB).graph_mapped);
}

TEST_F(Mag240m, MappedFeaturesGetACacheOfThreeQuartersOfWhatIsLeftOrOfWhatIsAsked) {
  const MemoryPlan automatic = plan(64 * kGB);
  const std::uint64_t cached = automatic.cache_rows * 768 * 2;
  EXPECT_NEAR(cached, 3.0 * (64 * kGB - automatic.total()), 1e-4 * cached);
  EXPECT_TRUE(plan(4 * kGB).graph_mapped && plan(4 * kGB).cache_rows > 0);
  config.max_steps = 1;
  config.no_eval = true;
  EXPECT_EQ(plan(64 * kGB).cache_rows, 1024U * 11 * 26) << "all that one batch can read";
  config.cache_percentage = 0.25;
  EXPECT_EQ(plan(64 * kGB).cache_rows, 30'437'917U);
  config.cache_percentage = 0.5;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { plan(64 * kGB); }, {"lower --cache-percentage"}));
}

TEST_F(Mag240m, AMappedFileThatThePageCacheCanHoldIsNotCopied) {
  config.feature_store = FeatureStore::kMapped;
  EXPECT_EQ(plan(256 * kGB).cache_rows, 0U);
  EXPECT_FALSE(plan(256 * kGB).ranked);
}

TEST_F(Mag240m, ARefusalGivesTheBytesNeededTheBytesThereAndTheFlags) {
  config.feature_store = FeatureStore::kMemory;
  config.feature_dtype = FeatureType::kF32;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { plan(24 * kGB); },
                     {"needs 376 GB", "24 GB here", "374 GB",
                      "--feature-dtype f16 to hold them in 187 GB", "--feature-store mapped"}));
}

TEST_F(Mag240m, TheRemedyFollowsWhatIsLarge) {
  config.queue_slots = 4096;
  config.slot_bytes = kGB;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { plan(24 * kGB); }, {"lower --queue-slots"}));
  config.queue_slots = 1;
  config.batch_size = 1'000'000;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { plan(24 * kGB); }, {"lower --batch-size"}));
}

TEST_F(Mag240m, AMemoryLimitOnlyEverLowersTheBudget) {
  config.memory_limit_bytes = kGB;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { plan(256 * kGB); }, {"1 GB allowed by --memory-limit"}));
  config.memory_limit_bytes = 256 * kGB;
  EXPECT_TRUE(plan(24 * kGB).features_mapped);
}

TEST_F(Mag240m, AbsurdSizesDoNotWrapAroundIntoSmallOnes) {
  shape = {kMaxNodes, kMaxEdges, kMaxFeatureDim, kMaxClasses, {kMaxNodes, 0, 0}};
  config.fanout = Fanout(kMaxLayers, 100'000);
  config.batch_size = 100'000'000;
  config.hidden = 65'536;
  config.trainers = 256;
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { plan(1'000'000 * kGB); }));
}

}  // namespace
}  // namespace millrace
