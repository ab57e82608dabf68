#include <cmath>

#include "engine/dataset/feature_type.h"
#include "engine/features/cpu/row_sums.h"
#include "engine/features/load.h"
#include "engine/random.h"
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
    load_features(file, 3000, 100, FeatureType::kF32, FeatureType::kF32, {}, {});
    EXPECT_TRUE(throws(
        Kind::kInvalid,
        [&] { load_features(file, 3000, 100, FeatureType::kF32, FeatureType::kF16, {}, {}); },
        {"-65520 at row 2,000, column 3", "--feature-dtype f32"}));
  });
}

/// Columns of normal values, of those about a large offset, of counts, of one value, and mostly 0.
std::vector<float> columns_of_many_kinds(std::size_t rows) {
  std::vector<float> values;
  for (std::size_t row = 0; row < rows; ++row) {
    const float bell = Random(1, Purpose::kFeatures).at(row).bell();
    values.insert(values.end(), {bell, 2020 + bell, static_cast<float>(row % 200) - 50, -0.3F,
                                 row % 7 == 0 ? bell * bell : 0});
  }
  return values;
}

TEST(Features, Int8IsWithinHalfAStepOfEachValueAndKeepsZerosAndCounts) {
  constexpr std::size_t kRows = 60'001;
  const TempDir dir;
  const std::vector<float> values = columns_of_many_kinds(kRows);
  write_values(dir / "wide", values);
  std::vector<std::byte> table(table_bytes(FeatureType::kInt8, kRows, 5));
  load_features(InputFile(dir / "wide"), kRows, 5, FeatureType::kF32, FeatureType::kInt8, table,
                {});
  write_values(dir / "narrow", table);
  const RowTable rows = RowTable::over(table, 5, FeatureType::kInt8, FeatureType::kInt8);
  for_each_vector_target([&] {
    std::vector<float> back(values.size());
    read_features(InputFile(dir / "narrow"), 5, FeatureType::kInt8, 0, back);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const bool exact = values[i] == 0 || i % 5 == 2 || i % 5 == 3;
      ASSERT_NEAR(back[i], values[i], exact ? 0 : 0.53 * rows.scales[i % 5]) << i;
    }
    const std::array<std::uint32_t, 3> listed{7, 60'000, 8};
    std::array<float, 10> means{};
    mean_and_self_rows(rows, {std::array{0U, 3U}, listed.data()}, &listed[1], means.data());
    for (std::size_t c = 0; c < 5; ++c) {
      EXPECT_NEAR(means[c], (back[35 + c] + back[300'000 + c] + back[40 + c]) / 3, 1e-3);
      EXPECT_EQ(means[5 + c], back[300'000 + c]);
    }
  });
  EXPECT_LT(rows.scales[1], 0.05) << "the levels span a column's own values";
}

TEST(Features, Int8RefusesAColumnThatAnOutlierWouldFlatten) {
  const TempDir dir;
  std::vector<float> values = columns_of_many_kinds(3000);
  values[5 * 1234 + 1] = 1e6;
  write_values(dir / "wide", values);
  std::vector<std::byte> table(table_bytes(FeatureType::kInt8, 3000, 5));
  EXPECT_TRUE(throws(Kind::kInvalid,
                     [&] {
                       load_features(InputFile(dir / "wide"), 3000, 5, FeatureType::kF32,
                                     FeatureType::kInt8, table, {});
                     },
                     {"column 1 (counting from 0)", "to 1000000", "--feature-dtype f16"}));
}

TEST(Features, ConvertInEitherDirectionAcrossChunks) {
  const TempDir dir;
  std::vector<float> values(200'001);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 2039);
  write_values(dir / "wide", values);
  std::vector<Half> halves(values.size());
  load_features(InputFile(dir / "wide"), 66'667, 3, FeatureType::kF32, FeatureType::kF16,
                std::as_writable_bytes(std::span(halves)), {});
  write_values(dir / "narrow", halves);
  std::vector<float> back(values.size());
  load_features(InputFile(dir / "narrow"), 66'667, 3, FeatureType::kF16, FeatureType::kF32,
                std::as_writable_bytes(std::span(back)), {});
  EXPECT_EQ(back, values);
}

}  // namespace
}  // namespace millrace
