#include "engine/tasks/metrics.h"

#include <cmath>

#include "engine/tasks/tasks.h"
#include "tests/support/errors.h"

namespace millrace {
namespace {

using Outcomes = std::vector<Outcome>;

auto is(double value) {
  return testing::Optional(testing::DoubleNear(value, 1e-6));
}

TEST(Metrics, OfClassesLeaveOutAClassThatIsNeitherTrueNorPredicted) {
  const Metrics metrics =
      compute_metrics({&kClassification, 4}, Outcomes{{0, 0}, {0, 1}, {1, 1}, {2, 1}});
  EXPECT_THAT(metrics[kAccuracy], is(0.5));
  EXPECT_THAT(metrics[kMacroF1], is((2.0 / 3 + 0.5 + 0) / 3));
}

TEST(Metrics, OfARankingCountATieAsHalf) {
  const Outcomes outcomes{{3, 1}, {2, 0}, {1, 1}, {1, 0}, {-1, 0}};
  const Metrics metrics = compute_metrics({&kLinkPrediction}, outcomes);
  EXPECT_THAT(metrics[kRocAuc], is((1 + 0.5) / 2));
  EXPECT_THAT(metrics[kPrAuc], is((1 + 0.5) / 2));
  EXPECT_THAT(metrics[kMrr], is((1 + 1 / 2.5) / 2));
  EXPECT_THAT(metrics[kHitsAt1], is(0.5));
  EXPECT_THAT(metrics[kHitsAt10], is(1));
  EXPECT_THAT(compute_metrics({&kClassification, 2}, outcomes)[kAccuracy], is(0.6));
  EXPECT_EQ(compute_metrics({&kClassification, 2}, Outcomes{{1, 0}, {2, 0}})[kRocAuc],
            std::nullopt);
}

TEST(Metrics, OfSeveralColumnsSkipMissingValues) {
  const Metrics labels = compute_metrics(
      {&kMultilabel, 2}, Outcomes{{1, 1}, {1, 0}, {-1, 0}, {-2, 1}, {5, NAN}, {2, 1}});
  EXPECT_THAT(labels[kRocAuc], is((1 + 0.5) / 2));
  EXPECT_THAT(labels[kMicroF1], is(4.0 / 6));
  EXPECT_THAT(labels[kMacroF1], is((1 + 0.5) / 2));
  const Metrics values = compute_metrics({.task = &kRegression, .outputs = 1, .deviations = {10}},
                                         Outcomes{{1, 0}, {0, 7}, {9, NAN}});
  EXPECT_THAT(values[kRmse], is(50));
  EXPECT_THAT(values[kMae], is(40));
}

}  // namespace
}  // namespace millrace
