// The vector kernels against plain loops, without libtorch, so that they run on any target.

#include <numeric>
#include <random>
#include <vector>

#include "engine/features/cpu/row_sums.h"
#include "engine/nn/cpu/activation.h"
#include "engine/nn/cpu/fetch_list.h"
#include "engine/nn/cpu/kept_product.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/cpu/row_math.h"
#include "tests/support/vector_targets.h"

namespace millrace {
namespace {

using Values = std::vector<float>;

class Kernels : public testing::Test {
 protected:
  /// Eighths, whose products and sums are exact in any order, and in bf16.
  Values eighths(std::size_t count, double share = 1) {
    Values values(count);
    for (float& value : values) {
      if (std::bernoulli_distribution(share)(generator))
        value = static_cast<float>(generator() % 17) / 8 - 1;
    }
    return values;
  }

  std::mt19937 generator{1};
};

Values plain_product(const Product& p, Values out) {
  for (std::size_t i = 0; i < p.rows; ++i) {
    for (std::size_t j = 0; j < p.width; ++j) {
      float& sum = out[i * p.out_row + j];
      if (!p.adds) sum = 0;
      for (std::size_t k = 0; k < p.depth; ++k)
        sum += p.a[i * p.a_row + k * p.a_step] * p.b[k * p.b_step + j];
    }
  }
  return out;
}

TEST_F(Kernels, AProductOfAnyShapeIsThePlainOneInF32AndInBf16AndWritesNothingElse) {
  for_each_vector_target([&] {
    for (int round = 0; round < 40; ++round) {
      const std::size_t rows = 1 + generator() % 30;
      const std::size_t depth = 1 + generator() % 40;
      const std::size_t width = 1 + generator() % 70;
      const Values a = eighths(rows * depth);
      const Values b = eighths(depth * width);
      const Values before = eighths((rows + 1) * (width + 3));
      Product p{.rows = rows,
                .depth = depth,
                .width = width,
                .a = a.data(),
                .a_row = depth,
                .b = b.data(),
                .b_step = width,
                .out_row = width + 3,
                .adds = round % 2 == 1};
      const Values expected = plain_product(p, before);

      FetchList list(100);
      list.add(before.data(), before.size() * sizeof(float));
      p.fetch = list.lines();
      Values panels(depth * round_up(width, kPanel));
      Values out = before;
      for (std::size_t j = 0; j < width; j += kPanel)
        pack_panel(&b[j], depth, std::min(kPanel, width - j), width, &panels[j * depth]);
      p.b = panels.data();
      p.b_step = kPanel;
      p.b_panel = depth * kPanel;
      p.out = out.data();
      multiply(p);
      EXPECT_EQ(out, expected) << round;

      p.depth = p.a_row = ceil_div(depth, 2);
      p.b_panel = p.depth * kPanel;
      Values pairs(rows * p.depth);
      for (std::size_t i = 0; i < rows; ++i)
        pack_bf16_row(&a[i * depth], depth, &pairs[i * p.depth]);
      for (std::size_t j = 0; j < width; j += kPanel)
        pack_bf16_panel(&b[j], depth, std::min(kPanel, width - j), width, &panels[j * p.depth]);
      p.a = pairs.data();
      std::ranges::copy(before, out.begin());
      multiply_bf16(p);
      EXPECT_EQ(out, expected) << round;
    }
  });
}

void expect_sparse_as_dense(Product p, std::span<const std::uint64_t> nonzero, Values dense) {
  Values sparse = dense;
  p.out = dense.data();
  multiply(p);
  p.out = sparse.data();
  multiply_sparse(p, nonzero.data());
  EXPECT_EQ(sparse, dense) << p.rows << " x " << p.depth << " x " << p.width;
}

TEST_F(Kernels, SkippingZerosChangesNoBitByRowsOrByColumns) {
  for_each_vector_target([&] {
    for (int round = 0; round < 40; ++round) {
      const std::size_t rows = round == 0 ? 64 : 1 + generator() % 64;
      const std::size_t columns = round == 0 ? 64 : 1 + generator() % 64;
      const std::size_t width = 1 + generator() % 300;
      const Values a = eighths(rows * columns, 0.3);
      Values b(64 * padded(width));
      for (float& value : b) value = std::normal_distribution<float>()(generator) * 1.1F;
      std::vector<std::uint64_t> by_column(padded(columns));
      std::vector<std::uint64_t> by_row(64);
      EXPECT_EQ(mark_nonzeros(a.data(), rows, columns, columns, by_column.data(), by_row.data()),
                a.size() - std::ranges::count(a, 0.0F));
      Product p{.rows = rows,
                .depth = columns,
                .width = width,
                .a = a.data(),
                .a_row = columns,
                .b = b.data(),
                .b_step = padded(width),
                .out_row = width};
      expect_sparse_as_dense(p, by_row, eighths(65 * width));
      std::swap(p.rows, p.depth);
      std::swap(p.a_row, p.a_step);
      p.adds = true;
      expect_sparse_as_dense(p, by_column, eighths(65 * width));
    }
  });
}

TEST_F(Kernels, Bf16RoundsToTheNearestAndTiesToEven) {
  const Values given{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.1p-8F, -3, 0x1.FFp0F};
  for_each_vector_target([&] {
    Values out(given.size());
    round_to_bf16(given.data(), given.size(), out.data());
    EXPECT_EQ(out, (Values{1, 1 + 0x1p-6F, 1 + 0x1p-7F, -3, 2}));
  });
}

TEST_F(Kernels, ActivationDropsJustWhatTheHashSaysAndItsGradientFollows) {
  constexpr RowRange kRange{.first = 7, .count = 5, .width = 37};
  const Dropout dropout{0.5, {3, Purpose::kDropout}};
  const Values input = eighths(kRange.count * kRange.width);
  const Values bias = eighths(kRange.width);
  const Values gradient = eighths(input.size());
  for_each_vector_target([&] {
    Values output = input;
    Values masked(input.size());
    Values sums(kRange.width);
    activate(kRange, bias.data(), &dropout, output.data());
    activation_gradient(kRange, &dropout, output.data(), gradient.data(), masked.data(),
                        kRange.width, sums.data());
    for (std::size_t i = 0; i < input.size(); ++i) {
      const std::uint32_t column = i % kRange.width;
      const float sum = input[i] + bias[column];
      const float factor =
          sum > 0 && dropout.keeps(kRange.first + i / kRange.width, column) ? 2 : 0;
      EXPECT_EQ(output[i], sum * factor);
      EXPECT_EQ(masked[i], gradient[i] * factor);
      sums[column] -= masked[i];
    }
    EXPECT_EQ(sums, Values(kRange.width));
  });
}

TEST_F(Kernels, SumsOfRowsAreThePlainOnesAtEveryWidth) {
  const std::vector<std::uint32_t> offsets{0, 0, 2};
  const std::vector<std::uint32_t> rows{2, 1};
  const Values weights{0.5F, 0.5F};
  for_each_vector_target([&] {
    for (std::size_t width = 1; width < 140; ++width) {
      const Values values = eighths(3 * width);
      const RowTable table{reinterpret_cast<const std::byte*>(values.data()), width};
      const std::array pointers{&values[2 * width], &values[width]};
      Values joined(4 * width, 9);
      Values weighted(2 * width, 9);
      Values summed(width, 9);
      mean_and_self_rows(table, {offsets, rows.data()}, rows.data(), joined.data());
      const StridedRows strided{values.data(), width, width};
      weighted_row_sums(strided, {offsets, rows.data()}, weights.data(), false, weighted.data());
      Values twice = weighted;
      weighted_row_sums(strided, {offsets, rows.data()}, weights.data(), true, twice.data());
      Values spaced(2 * width + 1, 9);
      mean_rows(table, {offsets, rows.data()}, width + 1, spaced.data());
      sum_rows(pointers, weights.data(), 1, width, /*adds=*/false, summed.data());
      for (std::size_t c = 0; c < width; ++c) {
        const float mean = (pointers[0][c] + pointers[1][c]) / 2;
        ASSERT_EQ((Values{joined[c], joined[width + c], joined[2 * width + c],
                          joined[3 * width + c], weighted[c], weighted[width + c], summed[c]}),
                  (Values{0, pointers[0][c], mean, pointers[1][c], 0, mean, mean}))
            << width;
        ASSERT_EQ((Values{twice[width + c], spaced[c], spaced[width], spaced[width + 1 + c]}),
                  (Values{2 * mean, 0, 9, mean}));
      }
      float dot = 0;
      dot_rows(std::span(pointers).first(1), pointers[1], 1, width, &dot);
      EXPECT_EQ(dot, std::inner_product(pointers[0], pointers[0] + width, pointers[1], 0.0F));
    }
  });
}

TEST_F(Kernels, AFetchListHasEveryLineOfItsRowsOrSaysThatItIsFull) {
  alignas(kCacheLine) static const std::array<std::byte, 8000> kMemory{};
  const RowTable table{kMemory.data(), 100};
  const std::vector<std::uint32_t> rows{3, 19, 0, 1, 2, 5, 8, 13, 7};
  const auto line_of = [](const std::byte* at) { return (at - kMemory.data()) / kCacheLine; };
  FetchList list(200);
  ASSERT_TRUE(list.add(table, rows));
  for (const std::uint32_t row : rows) {
    for (const std::byte& byte : table.bytes_of(row))
      ASSERT_GT(std::ranges::count(list.lines(), line_of(&byte), line_of), 0) << row;
  }
  EXPECT_FALSE(list.add(table, rows));
}

TEST_F(Kernels, AProductOfTheKeptValuesHasJustThoseThatDropoutKeeps) {
  const Dropout dropout{0.5, {3, Purpose::kDropout}};
  for_each_vector_target([&] {
    for (const auto& [depth, width] :
         {std::pair<std::size_t, std::size_t>(5, 3), {97, 70}, {416, 131}}) {
      constexpr std::size_t kRows = 7;
      constexpr std::size_t kSlice = KeptProduct::kSlice;
      Values a = eighths(kRows * depth);
      std::fill_n(a.begin(), std::min(depth, kSlice), 0.0F);
      const Values b = eighths(depth * width);
      std::vector<std::uint64_t> kept(kRows * ceil_div(width, 64));
      mark_kept({11, kRows, width}, dropout, kept.data());
      KeptProduct product;
      product.start(kRows, width, kept.data());
      Values packed(width * kSlice, NAN);
      for (std::size_t k = 0; k < depth; k += kSlice) {
        KeptProduct::pack(&b[k * width], std::min(kSlice, depth - k), width, packed.data());
        product.add(&a[k], depth, std::min(kSlice, depth - k), packed.data(), {});
      }
      Values out(kRows * width, 9999);
      product.write(out.data());
      for (std::size_t at = 0; at < out.size(); ++at) {
        float sum = 0;
        for (std::size_t k = 0; k < depth; ++k)
          sum += a[at / width * depth + k] * b[k * width + at % width];
        ASSERT_EQ(out[at], dropout.keeps(11 + at / width, at % width) ? sum : 0)
            << depth << " " << at;
      }
    }
  });
}

}  // namespace
}  // namespace millrace
