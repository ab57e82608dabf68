#include "engine/nn/cpu/kept_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "base/arithmetic.h"
#include "engine/nn/cpu/fetch_list.h"
#include "engine/nn/cpu/products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/nn/cpu/kept_product.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>

#include "engine/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

using Tile = KeptProduct::Tile;

constexpr std::size_t kSlice = KeptProduct::kSlice;
/// The columns of a pass: as many sums as keep two units of multiply-adds busy.
constexpr std::size_t kGroup = 8;
/// The values that hold four columns' sums. Value i belongs to column i % 4.
constexpr std::size_t kQuad = std::max<std::size_t>(kLanes, 4);

std::size_t stride_of(const Tile& tile) {
  return round_up(tile.width, kGroup);
}

template <class Value>
Value* aligned(Value* values) {
  const std::size_t gap = -reinterpret_cast<std::uintptr_t>(values) % kCacheLine / sizeof(float);
  return values + gap;
}

HWY_INLINE void add_quad(Vector a, Vector b, Vector c, Vector e, float* sums) {
  const Floats d;
#if HWY_TARGET == HWY_SCALAR
  for (const Vector sum : {a, b, c, e}) *sums++ += hn::GetLane(sum);
#else
  const hn::Repartition<std::uint64_t, Floats> wide;
  const auto low =
      hn::BitCast(wide, hn::Add(hn::InterleaveLower(d, a, b), hn::InterleaveUpper(d, a, b)));
  const auto high =
      hn::BitCast(wide, hn::Add(hn::InterleaveLower(d, c, e), hn::InterleaveUpper(d, c, e)));
  const Vector sum = hn::Add(hn::BitCast(d, hn::InterleaveLower(wide, low, high)),
                             hn::BitCast(d, hn::InterleaveUpper(wide, low, high)));
  hn::StoreU(hn::Add(hn::LoadU(d, sums), sum), d, sums);
#endif
}

template <bool kWhole>
HWY_INLINE void add_group(const float* a, std::size_t depth, const float* packed,
                          const std::uint32_t* columns, float* out) {
  const Floats d;
  std::array<const float*, kGroup> b{};
  Vector sums[kGroup];  // NOLINT(*-avoid-c-arrays)
  const Vector first = hn::LoadU(d, a);
  HWY_UNROLL(8)
  for (std::size_t j = 0; j < kGroup; ++j) {
    b[j] = packed + std::size_t{columns[j]} * kSlice;
    // One register for the address: with two, x86 splits each multiply-add in two.
    asm("" : "+r"(b[j]));
    sums[j] = hn::Mul(first, hn::LoadU(d, b[j]));
  }
  HWY_UNROLL(16)
  for (std::size_t k = kLanes; k < kSlice; k += kLanes) {
    if (!kWhole && k >= depth) break;
    const Vector factor = hn::LoadU(d, a + k);
    HWY_UNROLL(8)
    for (std::size_t j = 0; j < kGroup; ++j)
      sums[j] = hn::MulAdd(factor, hn::LoadU(d, b[j] + k), sums[j]);
  }
  add_quad(sums[0], sums[1], sums[2], sums[3], out);
  add_quad(sums[4], sums[5], sums[6], sums[7], out + kQuad);
}

void start_kernel(Tile& tile, const std::uint64_t* kept) {
  const std::size_t stride = stride_of(tile);
  tile.passes.resize(tile.rows);
  tile.columns.resize(tile.rows * stride);
  tile.most_passes = 0;
  for (std::size_t row = 0; row < tile.rows; ++row) {
    std::uint32_t* const list = &tile.columns[row * stride];
    std::size_t count = 0;
    for (std::size_t column = 0; column < tile.width; column += 64) {
      std::uint64_t bits = *kept++;
      if (tile.width - column < 64) bits &= (std::uint64_t{1} << (tile.width - column)) - 1;
      for (; bits != 0; bits &= bits - 1)
        list[count++] = column + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits);
    }
    for (; count % kGroup != 0; ++count) list[count] = list[count - 1];
    tile.passes[row] = count / kGroup;
    tile.most_passes = std::max(tile.most_passes, count / kGroup);
  }
  constexpr std::size_t kSpare = kCacheLine / sizeof(float);
  tile.sums.assign(tile.most_passes * tile.rows * 2 * kQuad + kSpare, 0);
  tile.slice.resize(tile.rows * kSlice + kSpare);
}

/// A node without neighbours along a relation has only zeros there.
void take_slice(Tile& tile, const float* a, std::size_t a_row, std::size_t depth) {
  const Floats d;
  float* const slice = aligned(tile.slice.data());
  tile.active.clear();
  for (std::size_t row = 0; row < tile.rows; ++row, a += a_row) {
    Vector any = hn::Zero(d);
    for (std::size_t k = 0; k < depth; k += kLanes) {
      const Vector values = load_first(a + k, depth - k);
      hn::StoreU(values, d, slice + row * kSlice + k);
      any = hn::Or(any, values);
    }
    if (!hn::AllTrue(d, hn::Eq(any, hn::Zero(d)))) tile.active.push_back(row);
  }
}

template <bool kWhole>
void add_slice(Tile& tile, std::size_t depth, const float* packed,
               std::span<const std::byte* const> fetch) {
  const std::size_t stride = stride_of(tile);
  const float* const slice = aligned(tile.slice.data());
  std::size_t groups = 0;
  for (const std::size_t row : tile.active) groups += tile.passes[row];
  PrefetchPacer pacer(fetch, groups);
  for (std::size_t pass = 0; pass < tile.most_passes; ++pass) {
    float* const sums = aligned(tile.sums.data()) + pass * tile.rows * 2 * kQuad;
    const std::uint32_t* const columns = &tile.columns[pass * kGroup];
    for (const std::size_t row : tile.active) {
      if (pass >= tile.passes[row]) continue;
      pacer.turn();
      add_group<kWhole>(slice + row * kSlice, depth, packed, columns + row * stride,
                        sums + row * 2 * kQuad);
    }
  }
  if (groups == 0) pacer.turn();
}

void add_kernel(Tile& tile, const float* a, std::size_t a_row, std::size_t depth,
                const float* packed, std::span<const std::byte* const> fetch) {
  take_slice(tile, a, a_row, depth);
  (depth == kSlice ? add_slice<true> : add_slice<false>)(tile, depth, packed, fetch);
}

void write_kernel(const Tile& tile, float* out) {
  const std::size_t stride = stride_of(tile);
  for (std::size_t row = 0; row < tile.rows; ++row, out += tile.width) {
    std::fill_n(out, tile.width, 0.0F);
    for (std::size_t quad = 0; quad < 2 * std::size_t{tile.passes[row]}; ++quad) {
      const float* const sums =
          aligned(tile.sums.data()) + ((quad / 2 * tile.rows + row) * 2 + quad % 2) * kQuad;
      const std::uint32_t* const columns = &tile.columns[row * stride + 4 * quad];
      std::array<float, 4> totals{};
      std::copy_n(sums, 4, totals.begin());
      for (std::size_t i = 4; i < kQuad; ++i) totals[i % 4] += sums[i];
      for (std::size_t j = 0; j < 4; ++j) out[columns[j]] = totals[j];
    }
  }
}

std::size_t lanes_kernel() {
  return kLanes;
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(start_kernel);
HWY_EXPORT(add_kernel);
HWY_EXPORT(write_kernel);
HWY_EXPORT(lanes_kernel);

bool KeptProduct::is_faster(std::size_t depth, double rate) {
  // A short sum costs too much to list and to finish.
  return rate >= 0.5 && depth >= 32 * HWY_DYNAMIC_DISPATCH(lanes_kernel)();
}

void KeptProduct::pack(const float* values, std::size_t depth, std::size_t width, float* out) {
  if (depth < kSlice) std::fill_n(out, width * kSlice, 0.0F);
  transpose(values, depth, width, width, out, kSlice);
}

void KeptProduct::start(std::size_t rows, std::size_t width, const std::uint64_t* kept) {
  tile_.rows = rows;
  tile_.width = width;
  HWY_DYNAMIC_DISPATCH(start_kernel)(tile_, kept);
}

void KeptProduct::add(const float* a, std::size_t a_row, std::size_t depth, const float* packed,
                      std::span<const std::byte* const> fetch) {
  HWY_DYNAMIC_DISPATCH(add_kernel)(tile_, a, a_row, depth, packed, fetch);
}

void KeptProduct::write(float* out) const {
  HWY_DYNAMIC_DISPATCH(write_kernel)(tile_, out);
}

}  // namespace millrace
#endif
