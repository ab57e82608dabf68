#include "job/evaluation.h"

#include <gtest/gtest.h>
#include "engine/sampling/methods.h"
#include "tests/support/configs.h"

namespace millrace {
namespace {

TEST(Evaluation, IsExactWhereThatIsCheapAndKeepsWhatTheSamplerTells) {
  const Fanout all{kAllNeighbors, kAllNeighbors};
  const Fanout sampled{5, 10};
  const DatasetShape small{12'000, 1'000'000, 10, 2, {6000, 3000, 3000}};
  const DatasetShape large{2'000'000, 100'000'000, 100, 47, {200'000, 40'000, 1'000'000}};
  struct Row {
    Reduce reduce;
    const SamplerType* method;
    Fanout on_small, on_large;  ///< What the model predicts with.
  };
  for (const Row& row : std::vector<Row>{{Reduce::kMean, &kUniform, all, all},
                                         {Reduce::kSum, &kLabor, all, all},
                                         {Reduce::kMax, &kUniform, all, sampled},
                                         {Reduce::kMean, &kWeightedReplace, all, all},
                                         {Reduce::kMax, &kWeightedReplace, sampled, sampled},
                                         {Reduce::kSum, &kWeighted, sampled, sampled},
                                         {Reduce::kMean, &kRandomWalks, sampled, sampled}}) {
    JobConfig config = least_config();
    config.fanout = sampled;
    config.batch_size = 256;
    config.hidden = 256;
    config.aggregation = row.reduce;
    config.sample_type = row.method;
    EXPECT_EQ(default_eval_fanout(config, large), Fanout());
    EXPECT_EQ(prediction_fanout(config), row.on_large) << row.method->name;
    config.eval_fanout = default_eval_fanout(config, small);
    EXPECT_EQ(config.eval_fanout, row.on_small == all ? all : Fanout());
    EXPECT_EQ(prediction_fanout(config), row.on_small) << row.method->name;
  }
}

}  // namespace
}  // namespace millrace
