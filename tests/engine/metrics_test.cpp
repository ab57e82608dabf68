#include "engine/tasks/metrics.h"

#include <cmath>

#include "tests/support/errors.h"

namespace millrace {
namespace {

using Outcomes = std::vector<Outcome>;

auto is(double value) {
  return testing::Optional(testing::DoubleNear(value, 1e-6));
}

TEST(Measures, OfClassesLeaveOutAClassThatIsNeitherTrueNorSaid) {
  const Measures measures =
      measure({Task::kClassification, 4}, Outcomes{{0, 0}, {0, 1}, {1, 1}, {2, 1}});
  EXPECT_THAT(measures[kAccuracy], is(0.5));
  EXPECT_THAT(measures[kMacroF1], is((2.0 / 3 + 0.5 + 0) / 3));
}

TEST(Measures, OfARankingCountATieAsHalf) {
  const Outcomes outcomes{{3, 1}, {2, 0}, {1, 1}, {1, 0}, {-1, 0}};
  const Measures measures = measure({Task::kLink}, outcomes);
  EXPECT_THAT(measures[kRocAuc], is((1 + 0.5) / 2));
  EXPECT_THAT(measures[kPrAuc], is((1 + 0.5) / 2));
  EXPECT_THAT(measures[kMrr], is((1 + 1 / 2.5) / 2));
  EXPECT_THAT(measures[kHitsAt1], is(0.5));
  EXPECT_THAT(measures[kHitsAt10], is(1));
  EXPECT_THAT(measure({Task::kClassification, 2}, outcomes)[kAccuracy], is(0.6));
  EXPECT_EQ(measure({Task::kClassification, 2}, Outcomes{{1, 0}, {2, 0}})[kRocAuc], std::nullopt);
}

TEST(Measures, OfSeveralColumnsSkipMissingValues) {
  const Measures labels =
      measure({Task::kMultilabel, 2}, Outcomes{{1, 1}, {1, 0}, {-1, 0}, {-2, 1}, {5, NAN}, {2, 1}});
  EXPECT_THAT(labels[kRocAuc], is((1 + 0.5) / 2));
  EXPECT_THAT(labels[kMicroF1], is(4.0 / 6));
  EXPECT_THAT(labels[kMacroF1], is((1 + 0.5) / 2));
  const Measures values = measure({.task = Task::kRegression, .outputs = 1, .deviations = {10}},
                                  Outcomes{{1, 0}, {0, 7}, {9, NAN}});
  EXPECT_THAT(values[kRmse], is(50));
  EXPECT_THAT(values[kMae], is(40));
}

}  // namespace
}  // namespace millrace
