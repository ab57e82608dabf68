#include "plan/gpu_plan.h"

#include <unistd.h>

#include "engine/gpu/leases.h"
#include "plan/memory_plan.h"
#include "tests/support/configs.h"
#include "tests/support/errors.h"
#include "tests/support/sizes.h"

namespace millrace {
namespace {

/// papers100M: 7.4 GB of graph and 57 GB of features.
class GpuPlans : public testing::Test {
 protected:
  GpuPlans() {
    config.fanout = {10, 10, 10};
    config.batch_size = 1024;
    config.hidden = 256;
    config.trainer_devices = {{0}};
  }

  static Gpu card(std::uint64_t free) { return {{0}, "card", "", 80 * kGB, free}; }

  GpuPlan plan(std::uint64_t free, GpuWorkers workers) const {
    return plan_gpu(config, dataset, card(free), workers);
  }

  MemoryPlan on_host(std::uint64_t host, std::uint64_t gpu) const {
    return plan_memory(config, dataset, true, {host, "here"}, {{card(gpu)}, ""});
  }

  JobConfig config = least_config();
  DatasetShape dataset{111'059'956, 1'615'685'872, 128, 172, {1'207'179, 125'265, 214'338}};
};

TEST_F(GpuPlans, TheCacheTakesWhatIsLeftAndNeverMore) {
  EXPECT_EQ(plan(80 * kGB, {.trainer = true}).cache_rows, dataset.nodes);
  for (std::uint64_t free = 4 * kGB; free < 70 * kGB; free += kGB / 7) {
    const GpuPlan alone = plan(free, {.trainer = true});
    ASSERT_TRUE(alone.fits()) << free;
    if (alone.cache_rows < dataset.nodes) {
      ASSERT_LT(free - alone.total(), kGB / 2) << free;
    }
  }
}

TEST_F(GpuPlans, OnASharedGpuTheGraphComesBeforeAnAutomaticCacheAndAfterOneThatWasAskedFor) {
  const GpuWorkers both{.trainer = true, .samplers = 1};
  EXPECT_EQ(plan(16 * kGB, both).graph_location, GraphLocation::kGpu);
  EXPECT_EQ(plan(8 * kGB, both).graph_location, GraphLocation::kHost);
  config.cache_percentage = 0.15;
  EXPECT_EQ(plan(16 * kGB, both).graph_location, GraphLocation::kHost);
  EXPECT_EQ(plan(16 * kGB, both).cache_rows, 16'658'993U);
  config.cache_percentage = 0.5;
  EXPECT_TRUE(throws(
      Kind::kNoRoom, [&] { on_host(200 * kGB, 16 * kGB); },
      {"on cuda:0 (card), and 16 GB of its 80 GB is free", "(50.0%)", "lower --cache-percentage"}));
}

TEST_F(GpuPlans, RowsAreRankedOnlyIfSomeTierHoldsAPartOfThem) {
  EXPECT_FALSE(on_host(200 * kGB, 80 * kGB).ranked);
  EXPECT_TRUE(on_host(200 * kGB, 40 * kGB).ranked);
  EXPECT_FALSE(on_host(200 * kGB, 62 * kGB).ranked);
  config.provisional = true;  // A sampler may yet take 8 GB of the GPU.
  EXPECT_TRUE(on_host(200 * kGB, 62 * kGB).ranked);
}

TEST_F(GpuPlans, TheHostCachesAMappedTableOnlyBeyondWhatTheGpuHolds) {
  const MemoryPlan three_tiers = on_host(50 * kGB, 16 * kGB);
  EXPECT_TRUE(three_tiers.features_mapped);
  EXPECT_GT(three_tiers.cache_rows, three_tiers.gpus.at(0).cache_rows);
  EXPECT_EQ(on_host(50 * kGB, 60 * kGB).cache_rows, 0U);
}

TEST_F(GpuPlans, AGraphThatAGpuMustPinIsNeverMapped) {
  EXPECT_TRUE(on_host(6 * kGB, 6 * kGB).graph_mapped);
  config.sampler_devices = {{0}};
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { on_host(6 * kGB, 6 * kGB); }, {"of memory"}));
}

TEST(GpuLeases, AGpuIsOneJobsUntilThatGivesItBack) {
  const Gpu gpu{{0}, "card", "test-" + std::to_string(getpid())};
  GpuLeases first;
  GpuLeases second;
  first.take(gpu);
  EXPECT_TRUE(first.try_take(gpu));
  EXPECT_TRUE(throws(Kind::kNoRoom, [&] { second.take(gpu); }, {"cuda:0"}));
  first.keep_only({{1}});
  EXPECT_TRUE(second.try_take(gpu));
}

}  // namespace
}  // namespace millrace
