#include "engine/nn/cpu/products.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/algorithm/string/case_conv.hpp>
#include <cstring>
#include <utility>

#include "engine/nn/cpu/fetch_list.h"

// Only these kernels gain from the instruction sets that have bf16.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX10_2 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/nn/cpu/products.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>

#include "engine/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

// A block of sums that stays in registers, with room beside it for the factors.
constexpr std::size_t kBlockRows = kLanes == 16 ? 12 : 6;
constexpr std::size_t kShortRows = kSparseDepth % kBlockRows;  ///< The last of a gradient's tile.
constexpr std::size_t kVectors = HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr std::size_t kColumns = kVectors * kLanes;

/// A sparse product holds this many vectors of one row, so that its part of `b` fits the first
/// cache.
constexpr std::size_t kSparseVectors = 8;

template <bool kBf16>
HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
  if constexpr (kBf16) {
#if HWY_TARGET != HWY_SCALAR
    const hn::Repartition<hwy::bfloat16_t, Floats> pairs;
    Vector odd = hn::Zero(Floats());
    sum = hn::ReorderWidenMulAccumulate(Floats(), hn::BitCast(pairs, a), hn::BitCast(pairs, b), sum,
                                        odd);
    return hn::RearrangeToOddPlusEven(sum, odd);
#endif
  }
  return hn::MulAdd(a, b, sum);
}

/// Past the last row, it computes that row again and stores nothing.
template <bool kBf16, bool kWhole, std::size_t kRows = kBlockRows>
HWY_INLINE void multiply_block(const Product& p, std::size_t row, std::size_t column,
                               PrefetchPacer& pacer) {
  const Floats d;
  const std::size_t rows = kWhole ? kRows : std::min(kRows, p.rows - row);
  const std::size_t columns = kWhole ? kColumns : p.width - column;
  const auto left = [&](std::size_t v) { return columns - std::min(columns, v * kLanes); };
  float* const out = p.out + row * p.out_row + column;
  const std::size_t out_row = p.out_row;
  Vector sums[kRows][kVectors];  // NOLINT(*-avoid-c-arrays)
  HWY_UNROLL(12)
  for (std::size_t i = 0; i < kRows; ++i) {
    for (std::size_t v = 0; v < kVectors; ++v)
      sums[i][v] =
          p.adds && i < rows ? load_first(out + i * out_row + v * kLanes, left(v)) : hn::Zero(d);
  }

  const float* a = p.a + row * p.a_row;
  const float* b = p.b + column / kPanel * p.b_panel + column % kPanel;
  for (std::size_t k = p.depth; k > 0; --k, a += p.a_step, b += p.b_step) {
    pacer.turn();
    HWY_UNROLL(12)
    for (std::size_t i = 0; i < kRows; ++i) {
      const Vector factor = hn::Set(d, a[std::min(i, rows - 1) * p.a_row]);
      for (std::size_t v = 0; v < kVectors; ++v)
        sums[i][v] = multiply_add<kBf16>(factor, hn::LoadU(d, b + v * kLanes), sums[i][v]);
    }
  }

  HWY_UNROLL(12)
  for (std::size_t i = 0; i < kRows; ++i) {
    for (std::size_t v = 0; v < kVectors; ++v) {
      if (i < rows) store_first(sums[i][v], out + i * out_row + v * kLanes, left(v));
    }
  }
}

/// The rows of a large sum lie too far apart for the CPU to foresee.
HWY_INLINE void prefetch_sums(const Product& p, std::size_t row, std::size_t column) {
  for (std::size_t i = row; i < std::min(p.rows, row + kBlockRows); ++i) {
    for (std::size_t j = 0; j < kColumns; j += kCacheLine / sizeof(float))
      __builtin_prefetch(p.out + i * p.out_row + column + j, 1);
  }
}

template <bool kBf16>
void multiply_as(const Product p) {
  PrefetchPacer pacer(p.fetch,
                      ceil_div(p.rows, kBlockRows) * ceil_div(p.width, kColumns) * p.depth);
  for (std::size_t column = 0; column < p.width; column += kColumns) {
    for (std::size_t row = 0; row < p.rows; row += kBlockRows) {
      if (p.adds) prefetch_sums(p, row + kBlockRows, column);
      if (row + kBlockRows <= p.rows && column + kColumns <= p.width) {
        multiply_block<kBf16, true>(p, row, column, pacer);
      } else if (row + kShortRows == p.rows && column + kColumns <= p.width) {
        multiply_block<kBf16, true, kShortRows>(p, row, column, pacer);
      } else {
        multiply_block<kBf16, false>(p, row, column, pacer);
      }
    }
  }
}

void multiply_kernel(const Product& product, bool bf16) {
  (bf16 ? multiply_as<true> : multiply_as<false>)(product);
}

template <bool kBf16, std::size_t kCount>
void multiply_sparse_columns(const Product p, const std::uint64_t* nonzero, std::size_t column,
                             PrefetchPacer& shared) {
  const Floats d;
  constexpr std::size_t kLast = kCount - 1;
  const std::size_t left = p.width - column - kLast * kLanes;
  PrefetchPacer pacer = shared;
  const float* a = p.a;
  float* out = p.out + column;
  for (std::size_t i = 0; i < p.rows; ++i, a += p.a_row, out += p.out_row) {
    pacer.turn();
    Vector sums[kCount];  // NOLINT(*-avoid-c-arrays)
    HWY_UNROLL(8)
    for (std::size_t v = 0; v < kLast; ++v)
      sums[v] = p.adds ? hn::LoadU(d, out + v * kLanes) : hn::Zero(d);
    sums[kLast] = p.adds ? load_first(out + kLast * kLanes, left) : hn::Zero(d);
    for (std::uint64_t steps = nonzero[i]; steps != 0; steps &= steps - 1) {
      const std::size_t k = hwy::Num0BitsBelowLS1Bit_Nonzero64(steps);
      const Vector factor = hn::Set(d, a[k * p.a_step]);
      const float* b = p.b + k * p.b_step + column;
      // One register for the address: with two, x86 splits each multiply-add in two.
      asm("" : "+r"(b));
      HWY_UNROLL(8)
      for (std::size_t v = 0; v < kCount; ++v)
        sums[v] = multiply_add<kBf16>(factor, hn::LoadU(d, b + v * kLanes), sums[v]);
    }
    HWY_UNROLL(8)
    for (std::size_t v = 0; v < kLast; ++v) hn::StoreU(sums[v], d, out + v * kLanes);
    store_first(sums[kLast], out + kLast * kLanes, left);
  }
  shared = pacer;
}

template <bool kBf16>
void multiply_sparse_as(const Product& p, const std::uint64_t* nonzero) {
  constexpr std::array kByCount{
      multiply_sparse_columns<kBf16, 1>, multiply_sparse_columns<kBf16, 2>,
      multiply_sparse_columns<kBf16, 3>, multiply_sparse_columns<kBf16, 4>,
      multiply_sparse_columns<kBf16, 5>, multiply_sparse_columns<kBf16, 6>,
      multiply_sparse_columns<kBf16, 7>, multiply_sparse_columns<kBf16, kSparseVectors>};
  const std::size_t vectors = ceil_div(p.width, kLanes);
  const std::size_t passes = ceil_div(vectors, kSparseVectors);
  PrefetchPacer pacer(p.fetch, passes * p.rows);  // NOLINT(misc-const-correctness)
  for (std::size_t pass = 0; pass < passes; ++pass) {
    const std::size_t first = vectors * pass / passes;
    kByCount.at(vectors * (pass + 1) / passes - first - 1)(p, nonzero, first * kLanes, pacer);
  }
}

void multiply_sparse_kernel(const Product& p, const std::uint64_t* nonzero, bool bf16) {
  (bf16 ? multiply_sparse_as<true> : multiply_sparse_as<false>)(p, nonzero);
}

/// It goes by the bits, since a pair of bf16 can look like a subnormal f32.
std::size_t mark_kernel(const float* values, std::size_t rows, std::size_t width,
                        std::size_t stride, std::uint64_t* by_column, std::uint64_t* by_row) {
  const Words w;
  if (by_row) std::fill_n(by_row, round_up(width, kSparseDepth), 0);
  for (std::size_t column = 0; column < width; column += kLanes) {
    const auto mark = [&](std::size_t first) HWY_ATTR {
      auto marks = hn::Zero(w);
      auto bit = hn::Set(w, 1);
      for (std::size_t row = first; row < std::min(rows, first + 32);
           ++row, bit = hn::Add(bit, bit)) {
        const auto zero =
            hn::Eq(hn::BitCast(w, load_first(values + row * stride + column, width - column)),
                   hn::Zero(w));
        marks = hn::IfThenElse(zero, marks, hn::Or(marks, bit));
        if (by_row)
          by_row[column / kSparseDepth * kSparseDepth + row] |= hn::BitsFromMask(w, hn::Not(zero))
                                                                << column % kSparseDepth;
      }
      return marks;
    };
    std::array<std::uint32_t, 2 * kLanes> halves;
    hn::StoreInterleaved2(mark(0), mark(32), w, halves.data());
    std::memcpy(by_column + column, halves.data(), sizeof halves);
  }
  std::size_t count = 0;
  for (const std::uint64_t marks : std::span(by_column, width)) count += std::popcount(marks);
  return count;
}

using Bf16s = hn::Rebind<hwy::bfloat16_t, Floats>;
using Halves = hn::Rebind<std::uint16_t, Floats>;

void pack_bf16_row_kernel(const float* values, std::size_t width, float* out) {
  auto* const halves = reinterpret_cast<hwy::bfloat16_t*>(out);
  std::size_t column = 0;
  for (; column + kLanes <= width; column += kLanes)
    hn::StoreU(hn::DemoteTo(Bf16s(), hn::LoadU(Floats(), values + column)), Bf16s(),
               halves + column);
  if (column < width)
    hn::StoreN(hn::DemoteTo(Bf16s(), load_first(values + column, width - column)), Bf16s(),
               halves + column, round_up(width, 2) - column);
}

HWY_INLINE hn::Vec<Halves> load_bf16(const float* values, std::size_t count) {
  return hn::BitCast(Halves(), hn::DemoteTo(Bf16s(), load_first(values, count)));
}

HWY_INLINE hn::Vec<Halves> load_bf16(const std::uint16_t* values, std::size_t count) {
  return count >= kLanes ? hn::LoadU(Halves(), values) : hn::LoadN(Halves(), values, count);
}

template <class Value>
void pair_rows_of(const Value* values, std::size_t rows, std::size_t width, std::size_t stride,
                  float* out, std::size_t out_row) {
  const Words w;
  for (std::size_t row = 0; row < rows; row += 2, values += 2 * stride, out += out_row) {
    for (std::size_t column = 0; column < width; column += kLanes) {
      auto words = hn::PromoteTo(w, load_bf16(values + column, width - column));
      if (row + 1 < rows) {
        const auto second = hn::PromoteTo(w, load_bf16(values + stride + column, width - column));
        words = hn::Or(words, hn::ShiftLeft<16>(second));
      }
      hn::StoreU(hn::BitCast(Floats(), words), Floats(), out + column);
    }
  }
}

void pair_rows_kernel(const void* values, bool bf16, std::size_t rows, std::size_t width,
                      std::size_t stride, float* out, std::size_t out_row) {
  if (bf16) {
    pair_rows_of(static_cast<const std::uint16_t*>(values), rows, width, stride, out, out_row);
  } else {
    pair_rows_of(static_cast<const float*>(values), rows, width, stride, out, out_row);
  }
}

void stream_kernel(std::span<const std::byte> from, std::byte* out) {
  constexpr std::size_t kBytes = kLanes * sizeof(float);
  std::size_t at = std::min(from.size(), -reinterpret_cast<std::uintptr_t>(out) % kCacheLine);
  std::memcpy(out, from.data(), at);
  for (; at + kBytes <= from.size(); at += kBytes)
    hn::Stream(hn::LoadU(Floats(), reinterpret_cast<const float*>(&from[at])), Floats(),
               reinterpret_cast<float*>(out + at));
  std::memcpy(out + at, from.data() + at, from.size() - at);
}

void round_kernel(const float* values, std::size_t count, float* out) {
  const Floats d;
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  for (std::size_t i = 0; i < count; i += kLanes)
    store_first(hn::PromoteTo(d, hn::DemoteTo(narrow, load_first(values + i, count - i))), out + i,
                count - i);
}

bool has_bf16_kernel() {
  return HWY_NATIVE_DOT_BF16 && HWY_TARGET != HWY_AVX3_SPR;
}

const char* name_kernel() {
  return kLanes == 16 ? "avx512" : hwy::TargetName(HWY_TARGET);
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(multiply_kernel);
HWY_EXPORT(multiply_sparse_kernel);
HWY_EXPORT(mark_kernel);
HWY_EXPORT(pack_bf16_row_kernel);
HWY_EXPORT(pair_rows_kernel);
HWY_EXPORT(stream_kernel);
HWY_EXPORT(round_kernel);
HWY_EXPORT(has_bf16_kernel);
HWY_EXPORT(name_kernel);

void multiply(const Product& product) {
  HWY_DYNAMIC_DISPATCH(multiply_kernel)(product, false);
}

void multiply_bf16(const Product& product) {
  HWY_DYNAMIC_DISPATCH(multiply_kernel)(product, true);
}

void multiply_sparse(const Product& product, const std::uint64_t* nonzero) {
  HWY_DYNAMIC_DISPATCH(multiply_sparse_kernel)(product, nonzero, false);
}

void multiply_sparse_bf16(const Product& product, const std::uint64_t* nonzero) {
  HWY_DYNAMIC_DISPATCH(multiply_sparse_kernel)(product, nonzero, true);
}

std::size_t mark_nonzeros(const float* values, std::size_t rows, std::size_t width,
                          std::size_t stride, std::uint64_t* by_column, std::uint64_t* by_row) {
  return HWY_DYNAMIC_DISPATCH(mark_kernel)(values, rows, width, stride, by_column, by_row);
}

void transpose(const float* values, std::size_t rows, std::size_t width, std::size_t stride,
               float* out, std::size_t out_row) {
  constexpr std::size_t kRun = 16;
  for (std::size_t first = 0; first < rows; first += kRun) {
    const std::size_t end = std::min(rows, first + kRun);
    for (std::size_t column = 0; column < width; ++column) {
      for (std::size_t row = first; row < end; ++row)
        out[column * out_row + row] = values[row * stride + column];
    }
  }
}

void pack_panel(const float* values, std::size_t depth, std::size_t width, std::size_t stride,
                float* out) {
  for (std::size_t k = 0; k < depth; ++k, values += stride, out += kPanel) {
    if (width == kPanel) {
      std::memcpy(out, values, kPanel * sizeof(float));  // Of a constant size, so it is no call.
    } else {
      std::fill(std::copy_n(values, width, out), out + kPanel, 0.0F);
    }
  }
}

void pack_bf16_row(const float* values, std::size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(pack_bf16_row_kernel)(values, width, out);
}

void pair_rows(const float* values, std::size_t rows, std::size_t width, std::size_t stride,
               float* out, std::size_t out_row) {
  HWY_DYNAMIC_DISPATCH(pair_rows_kernel)(values, false, rows, width, stride, out, out_row);
}

void pair_packed_rows(const float* words, std::size_t rows, std::size_t width, std::size_t stride,
                      float* out, std::size_t out_row) {
  HWY_DYNAMIC_DISPATCH(pair_rows_kernel)(words, true, rows, width, 2 * stride, out, out_row);
}

void pack_bf16_panel(const float* values, std::size_t depth, std::size_t width, std::size_t stride,
                     float* out) {
  if (width < kPanel) std::fill_n(out, ceil_div(depth, 2) * kPanel, 0.0F);
  pair_rows(values, depth, width, stride, out, kPanel);
}

void stream_to_memory(std::span<const std::byte> from, void* out) {
  HWY_DYNAMIC_DISPATCH(stream_kernel)(from, static_cast<std::byte*>(out));
}

void end_streaming() {
  hwy::FlushStream();
}

void round_to_bf16(const float* values, std::size_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(round_kernel)(values, count, out);
}

Bf16Unit bf16_unit() {
#if HWY_ARCH_X86
  if (__builtin_cpu_supports("amx-bf16")) return Bf16Unit::kAmx;
#endif
  return HWY_DYNAMIC_DISPATCH(has_bf16_kernel)() ? Bf16Unit::kVectors : Bf16Unit::kNone;
}

std::string cpu_products_name(Bf16Unit unit) {
  constexpr std::array kSuffixes{"", HWY_ARCH_X86 ? "_bf16" : "", "_amx_bf16"};
  return "millrace-" + boost::to_lower_copy(std::string(HWY_DYNAMIC_DISPATCH(name_kernel)())) +
         kSuffixes.at(static_cast<std::size_t>(unit));
}

}  // namespace millrace
#endif
