#include <cmath>

#include "engine/dataset/feature_type.h"
#include "engine/features/load.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/vector_targets.h"

namespace millrace {
namespace {

constexpr Half kInfinity = 0x7C00;

Half half_of(float value) {
  Half half = 0;
  to_half({&value, 1}, {&half, 1});
  return half;
}

/// From the definition in IEEE 754, for a finite half that is not negative.
float value_of(Half half) {
  const int exponent = half >> 10;
  const int fraction = half & 1023;
  return std::ldexp(static_cast<float>(exponent == 0 ? fraction : 1024 + fraction),
                    std::max(exponent, 1) - 25);
}

void check_neighbours(Half half) {
  float widened = -1;
  to_float({&half, 1}, {&widened, 1});
  ASSERT_EQ(widened, value_of(half));
  ASSERT_EQ(half_of(-widened), half | 0x8000);
  const float tie = (value_of(half) + value_of(half + 1)) / 2;
  ASSERT_EQ(half_of(tie), half + (half & 1));
  ASSERT_EQ(half_of(std::nextafter(tie, 0.0F)), half);
  ASSERT_EQ(half_of(std::nextafter(tie, INFINITY)), half + 1);
}

TEST(Half, EveryValueSurvivesAndEveryTieRoundsToEven) {
  for_each_vector_target([] {
    for (Half half = 0; half < kInfinity && !testing::Test::HasFailure(); ++half)
      check_neighbours(half);
  });
}

TEST(Half, SpecialValuesKeepTheirKindAndSign) {
  for_each_vector_target([] {
    EXPECT_EQ(half_of(-0.0F), 0x8000);
    EXPECT_EQ(half_of(1e-42F), 0);
    EXPECT_EQ(half_of(65520.0F), kInfinity);
    EXPECT_EQ(half_of(-INFINITY), kInfinity | 0x8000);
    EXPECT_GT(half_of(NAN), kInfinity);
    EXPECT_LT(half_of(NAN), 0x8000);
    EXPECT_GT(half_of(-NAN), kInfinity | 0x8000);
  });
}

TEST(Features, AFiniteValueThatOverflowsHalfIsRefusedWithItsRow) {
  const TempDir dir;
  std::vector<float> values(300'000, 65519.0F);
  values[200'003] = -65520.0F;
  write_values(dir / "feat.bin", values);
  const InputFile file(dir / "feat.bin");
  for_each_vector_target([&] {
    load_features(file, 100, FeatureType::kF32, FeatureType::kF32, {}, {});
    EXPECT_TRUE(
        throws(Kind::kInvalid,
               [&] { load_features(file, 100, FeatureType::kF32, FeatureType::kF16, {}, {}); },
               {"-65520 at row 2,000, column 3", "--feature-dtype f32"}));
  });
}

TEST(Features, ConvertInEitherDirectionAcrossChunks) {
  const TempDir dir;
  std::vector<float> values(200'001);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 2039);
  write_values(dir / "wide", values);
  std::vector<Half> halves(values.size());
  load_features(InputFile(dir / "wide"), 3, FeatureType::kF32, FeatureType::kF16,
                std::as_writable_bytes(std::span(halves)), {});
  write_values(dir / "narrow", halves);
  std::vector<float> back(values.size());
  load_features(InputFile(dir / "narrow"), 3, FeatureType::kF16, FeatureType::kF32,
                std::as_writable_bytes(std::span(back)), {});
  EXPECT_EQ(back, values);
}

}  // namespace
}  // namespace millrace
