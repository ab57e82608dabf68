#include "services/api/messages.h"

#include <gtest/gtest.h>

namespace millrace {
namespace {

TEST(LimitingSide, IsTheSamplersOnlyIfTheTrainersWaitAndTheyDoNot) {
  const auto side = [](double trainers_wait, double samplers_wait) {
    v1::Progress progress;
    progress.mutable_trainers()->set_batches(1);
    for (const auto& [work, share] : {std::pair(progress.mutable_trainers(), trainers_wait),
                                      {progress.mutable_samplers(), samplers_wait}})
      work->mutable_stage_seconds()->insert({{"wait", share}, {"forward", 1 - share}});
    return limiting_side(progress);
  };
  EXPECT_EQ(side(0.3, 0.01), "samplers");
  EXPECT_EQ(side(0.3, 0.94), "trainers");
  EXPECT_EQ(side(0.01, 0), "trainers");
}

}  // namespace
}  // namespace millrace
