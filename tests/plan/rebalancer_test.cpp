#include "plan/rebalancer.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

namespace millrace {
namespace {

/// One trainer and its samplers, as rates, reporting ten times a second.
struct Pipeline {
  /// Returns the sampler count after each change.
  std::vector<int> run(int seconds, double sample_ms, double train_ms) {
    std::vector<int> counts;
    for (int tick = 0; tick < 10 * seconds; ++tick) {
      const double made = 100 * std::min(std::min(samplers, slots) / sample_ms, 1 / train_ms);
      batches += made;
      load = {load.seconds + 0.1, static_cast<std::uint64_t>(batches),
              load.trainers_waited + 0.1 - made * train_ms / 1000,
              load.samplers_worked + made * sample_ms / 1000};
      if (const auto advice = rebalancer.observe(load, 1, samplers))
        counts.push_back(samplers += advice->change);
    }
    return counts;
  }

  int samplers = 1;
  int slots = 100;
  double batches = 0;
  Load load;
  Rebalancer rebalancer;
};

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Rebalancer, AddsSamplersUntilTheTrainersStopWaitingAndRetiresThemWhenIdle) {
  Pipeline pipeline;
  EXPECT_THAT(pipeline.run(60, 35, 10), ElementsAre(2, 3, 4));
  EXPECT_THAT(pipeline.run(60, 35, 100), ElementsAre(3, 2, 1));
}

TEST(Rebalancer, SettlesAtEveryRatio) {
  for (int sample_ms = 1; sample_ms < 80; ++sample_ms) {
    for (const int first : {1, 12}) {
      Pipeline pipeline;
      pipeline.samplers = first;
      pipeline.run(60, sample_ms, 10);
      EXPECT_THAT(pipeline.run(30, sample_ms, 10), IsEmpty()) << sample_ms;
    }
  }
}

TEST(Rebalancer, StopsAddingWhereTheQueueIsWhatLimits) {
  Pipeline pipeline;
  pipeline.slots = 1;
  EXPECT_THAT(pipeline.run(60, 100, 10), ElementsAre(2));
}

TEST(Rebalancer, IgnoresABriefWaitAndTrainersThatHaveNotStarted) {
  Pipeline pipeline;
  pipeline.samplers = 3;
  EXPECT_THAT(pipeline.run(30, 1, 1e9), IsEmpty());
  pipeline.samplers = 1;
  pipeline.run(5, 5, 10);
  EXPECT_THAT(pipeline.run(1, 50, 10), IsEmpty());
  EXPECT_THAT(pipeline.run(10, 5, 10), IsEmpty());
}

}  // namespace
}  // namespace millrace
