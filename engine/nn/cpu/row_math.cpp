#include "engine/nn/cpu/row_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/nn/cpu/row_math.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>
// These need it first.
#include <hwy/contrib/math/math-inl.h>

#include "engine/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

float softmax_kernel(float* values, std::size_t width, float shift, float rest) {
  const Floats d;
  auto sums = hn::Zero(d);
  for (std::size_t at = 0; at < width; at += kLanes) {
    const auto logits = hn::Sub(load_first(values + at, width - at), hn::Set(d, shift));
    const auto terms = hn::IfThenElseZero(hn::FirstN(d, width - at), hn::Exp(d, logits));
    store_first(terms, values + at, width - at);
    sums = hn::Add(sums, terms);
  }
  const float total = rest + hn::ReduceSum(d, sums);
  const auto scale = hn::Set(d, 1 / total);
  for (std::size_t at = 0; at < width; at += kLanes)
    store_first(hn::Mul(load_first(values + at, width - at), scale), values + at, width - at);
  return total;
}

std::size_t above_kernel(std::span<const float> values, const float* thresholds, std::size_t width,
                         std::uint32_t* room) {
  const Floats d;
  std::size_t found = 0;
  for (std::size_t row = 0; row < values.size(); row += width) {
    for (std::size_t at = 0; at < width; at += kLanes) {
      const auto above = hn::Gt(hn::LoadU(d, &values[row + at]), hn::LoadU(d, thresholds + at));
      if (HWY_LIKELY(hn::AllFalse(d, above))) continue;
      found += hn::CompressStore(hn::Iota(Words(), row + at), hn::RebindMask(Words(), above),
                                 Words(), room + found);
    }
  }
  return found;
}

void sum_kernel(RowPointers rows, const float* weights, std::size_t stride, std::size_t width,
                bool adds, float* out) {
  const Floats d;
  const std::size_t lanes = hn::Lanes(d);
  std::size_t column = 0;
  // Vectors that would pass the row's end move back, and write some values again. A masked load
  // would wait for the line after the row.
  for (; !adds && width >= lanes && column < width; column += 4 * lanes) {
    const auto start = [&](std::size_t v) { return std::min(column + v * lanes, width - lanes); };
    Vector sums[4];  // NOLINT(*-avoid-c-arrays)
    for (Vector& sum : sums) sum = hn::Zero(d);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto weight = hn::Set(d, weights[i * stride]);
      HWY_UNROLL(4)
      for (std::size_t v = 0; v < 4; ++v)
        sums[v] = hn::MulAdd(hn::LoadU(d, rows[i] + start(v)), weight, sums[v]);
    }
    for (std::size_t v = 0; v < 4; ++v) hn::StoreU(sums[v], d, out + start(v));
  }
  // Two sums at once hide the additions' latency.
  for (; column + 2 * lanes <= width; column += 2 * lanes) {
    auto low = adds ? hn::LoadU(d, out + column) : hn::Zero(d);
    auto high = adds ? hn::LoadU(d, out + column + lanes) : hn::Zero(d);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto weight = hn::Set(d, weights[i * stride]);
      low = hn::MulAdd(hn::LoadU(d, rows[i] + column), weight, low);
      high = hn::MulAdd(hn::LoadU(d, rows[i] + column + lanes), weight, high);
    }
    hn::StoreU(low, d, out + column);
    hn::StoreU(high, d, out + column + lanes);
  }
  for (; column < width; column += lanes) {
    const std::size_t left = width - column;
    auto sum = adds ? load_first(out + column, left) : hn::Zero(d);
    for (std::size_t i = 0; i < rows.size(); ++i)
      sum = hn::MulAdd(load_first(rows[i] + column, left), hn::Set(d, weights[i * stride]), sum);
    store_first(sum, out + column, left);
  }
}

void add_kernel(std::span<const std::uint32_t> which, const float* weights, const float* row,
                std::size_t width, float* out) {
  const Floats d;
  const std::size_t lanes = hn::Lanes(d);
  const std::size_t whole = width / lanes * lanes;
  const auto tail = load_first(row + whole, width - whole);
  for (const std::uint32_t i : which) {
    const auto weight = hn::Set(d, weights[i]);
    float* const sum = out + i * width;
    for (std::size_t c = 0; c < whole; c += lanes)
      hn::StoreU(hn::MulAdd(hn::LoadU(d, row + c), weight, hn::LoadU(d, sum + c)), d, sum + c);
    if (whole < width)
      store_first(hn::MulAdd(tail, weight, load_first(sum + whole, width - whole)), sum + whole,
                  width - whole);
  }
}

std::size_t list_kernel(const float* values, std::size_t width, std::uint32_t* out) {
  const Floats d;
  const Words w;
  const std::size_t lanes = hn::Lanes(d);
  auto columns = hn::Iota(w, 0);
  std::size_t column = 0;
  std::size_t count = 0;
  for (; column + lanes <= width; column += lanes) {
    // Not `Ne`, which is false for NaN on some instruction sets.
    const auto kept =
        hn::RebindMask(w, hn::Not(hn::Eq(hn::LoadU(d, values + column), hn::Zero(d))));
    hn::StoreU(hn::Compress(columns, kept), w, out + count);
    count += hn::CountTrue(w, kept);
    columns = hn::Add(columns, hn::Set(w, static_cast<std::uint32_t>(lanes)));
  }
  for (; column < width; ++column) {
    if (values[column] != 0) out[count++] = static_cast<std::uint32_t>(column);
  }
  return count;
}

void dot_kernel(RowPointers rows, const float* vectors, std::size_t count, std::size_t width,
                float* out) {
  const Floats d;
  const std::size_t lanes = hn::Lanes(d);
  const std::size_t whole = width / lanes * lanes;
  for (const float* const row : rows) {
    const auto tail = load_first(row + whole, width - whole);
    for (const float* vector = vectors; vector < vectors + count * width; vector += width) {
      auto sum = hn::Mul(tail, load_first(vector + whole, width - whole));
      for (std::size_t column = 0; column < whole; column += lanes)
        sum = hn::MulAdd(hn::LoadU(d, row + column), hn::LoadU(d, vector + column), sum);
      *out++ = hn::ReduceSum(d, sum);
    }
  }
}

void max_kernel(RowPointers rows, std::uint32_t first, std::size_t width, float* out,
                std::uint32_t* which) {
  const Floats d;
  const Words w;
  for (std::size_t column = 0; column < width; column += hn::Lanes(d)) {
    const std::size_t left = width - column;
    auto most = load_first(out + column, left);
    auto where = which ? hn::LoadN(w, which + column, left) : hn::Zero(w);
    for (std::uint32_t i = 0; i < rows.size(); ++i) {
      const auto values = load_first(rows[i] + column, left);
      const auto larger = hn::Or(hn::Gt(values, most), hn::IsNaN(values));
      most = hn::IfThenElse(larger, values, most);
      where = hn::IfThenElse(hn::RebindMask(w, larger), hn::Set(w, first + i), where);
    }
    store_first(most, out + column, left);
    if (which) hn::StoreN(where, w, which + column, left);
  }
}

/// Compilers turn this loop into the instruction set's own vector code.
void drop_kernel(const float* values, const Dropout& dropout, std::uint64_t row, std::size_t width,
                 float* out) {
  const std::uint32_t key = dropout.row_key(row);
  const std::uint32_t threshold = dropout.threshold();
  const float scale = dropout.scale();
  for (auto column = std::uint32_t{0}, end = static_cast<std::uint32_t>(width); column < end;
       ++column)
    out[column] = values[column] * (Dropout::hash(key, column) >= threshold ? scale : 0.0F);
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(sum_kernel);
HWY_EXPORT(add_kernel);
HWY_EXPORT(list_kernel);
HWY_EXPORT(dot_kernel);
HWY_EXPORT(max_kernel);
HWY_EXPORT(drop_kernel);
HWY_EXPORT(softmax_kernel);
HWY_EXPORT(above_kernel);

float softmax_row(float* values, std::size_t width, float shift, float rest) {
  return HWY_DYNAMIC_DISPATCH(softmax_kernel)(values, width, shift, rest);
}

std::span<const std::uint32_t> list_above(std::span<const float> values, const float* thresholds,
                                          std::size_t width, std::uint32_t* room) {
  return {room, HWY_DYNAMIC_DISPATCH(above_kernel)(values, thresholds, width, room)};
}

void sum_rows(RowPointers rows, const float* weights, std::size_t stride, std::size_t width,
              bool adds, float* out) {
  HWY_DYNAMIC_DISPATCH(sum_kernel)(rows, weights, stride, width, adds, out);
}

void add_to_rows(std::span<const std::uint32_t> which, const float* weights, const float* row,
                 std::size_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(add_kernel)(which, weights, row, width, out);
}

std::span<const std::uint32_t> list_nonzeros(const float* values, std::span<std::uint32_t> room) {
  return room.first(HWY_DYNAMIC_DISPATCH(list_kernel)(values, room.size(), room.data()));
}

void dot_rows(RowPointers rows, const float* vectors, std::size_t count, std::size_t width,
              float* out) {
  HWY_DYNAMIC_DISPATCH(dot_kernel)(rows, vectors, count, width, out);
}

void max_rows(RowPointers rows, std::uint32_t first, std::size_t width, float* out,
              std::uint32_t* which) {
  HWY_DYNAMIC_DISPATCH(max_kernel)(rows, first, width, out, which);
}

void drop_values(const float* values, const Dropout& dropout, std::uint64_t row, std::size_t width,
                 float* out) {
  HWY_DYNAMIC_DISPATCH(drop_kernel)(values, dropout, row, width, out);
}

}  // namespace millrace
#endif
