#include "engine/nn/cpu/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/nn/cpu/activation.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>

#include "engine/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Floats>;

HWY_INLINE hn::Vec<Words> mix(hn::Vec<Words> x) {
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(Words(), Dropout::kMixFirst));
  return hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), hn::Set(Words(), Dropout::kMixSecond));
}

/// Calls `work(column, count)` for each vector of a row. All counts but the last are constants, so
/// those loads and stores need no mask.
template <class Work>
HWY_INLINE void for_each_vector(std::size_t width, const Work& work) {
  std::size_t column = 0;
  for (; column + kLanes <= width; column += kLanes) work(column, kLanes);
  if (column < width) work(column, width - column);
}

void activate_kernel(RowRange rows, const float* bias, const Dropout* dropout, float* values) {
  const Floats d;
  const Words w;
  const std::size_t lanes = hn::Lanes(d);
  const bool drops = dropout != nullptr && dropout->threshold() > 0;
  const auto threshold = hn::Set(w, drops ? dropout->threshold() : 0);
  const auto scale = hn::Set(d, drops ? dropout->scale() : 1);
  const auto first_columns = hn::Mul(hn::Iota(w, 0), hn::Set(w, Dropout::kColumnStep));
  const auto stride = hn::Set(w, static_cast<std::uint32_t>(lanes * Dropout::kColumnStep));
  for (std::size_t row = 0; row < rows.count; ++row, values += rows.width) {
    auto counter =
        hn::Add(first_columns, hn::Set(w, drops ? dropout->row_key(rows.first + row) : 0));
    for_each_vector(rows.width, [&](std::size_t column, std::size_t left) HWY_ATTR {
      auto y = hn::Add(load_first(values + column, left), load_first(bias + column, left));
      if (dropout) y = hn::IfThenZeroElse(hn::Lt(y, hn::Zero(d)), y);
      if (drops) {
        const auto dropped = hn::RebindMask(d, hn::Lt(mix(counter), threshold));
        y = hn::Mul(y, hn::IfThenZeroElse(dropped, scale));
        counter = hn::Add(counter, stride);
      }
      store_first(y, values + column, left);
    });
  }
}

void kept_kernel(RowRange rows, const Dropout& dropout, std::uint64_t* kept) {
  const Words w;
  const std::size_t lanes = hn::Lanes(w);
  const auto threshold = hn::Set(w, dropout.threshold());
  const auto first_columns = hn::Mul(hn::Iota(w, 0), hn::Set(w, Dropout::kColumnStep));
  const auto stride = hn::Set(w, static_cast<std::uint32_t>(lanes * Dropout::kColumnStep));
  for (std::size_t row = 0; row < rows.count; ++row) {
    auto counter = hn::Add(first_columns, hn::Set(w, dropout.row_key(rows.first + row)));
    for (std::size_t column = 0; column < rows.width; column += 64) {
      std::uint64_t dropped = 0;
      for (std::size_t bit = 0; bit < 64; bit += lanes, counter = hn::Add(counter, stride))
        dropped |= hn::BitsFromMask(w, hn::Lt(mix(counter), threshold)) << bit;
      *kept++ = ~dropped;
    }
  }
}

HWY_INLINE Vector load_outputs(Outputs output, std::size_t at, std::size_t count) {
  if (!output.bf16) return load_first(static_cast<const float*>(output.data) + at, count);
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  const auto* const from = static_cast<const hwy::bfloat16_t*>(output.data) + at;
  return hn::PromoteTo(Floats(),
                       count >= kLanes ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, count));
}

void gradient_kernel(RowRange rows, const Dropout* dropout, Outputs output, const float* gradient,
                     float* out, std::size_t out_row, float* bias_gradient) {
  const Floats d;
  const auto scale = hn::Set(d, dropout ? dropout->scale() : 1);
  for (std::size_t row = 0; row < rows.count; ++row) {
    for_each_vector(rows.width, [&](std::size_t column, std::size_t left) HWY_ATTR {
      const std::size_t at = row * rows.width + column;
      auto g = load_first(gradient + at, left);
      if (dropout) {
        const auto active = hn::Gt(load_outputs(output, at, left), hn::Zero(d));
        g = hn::IfThenElseZero(active, hn::Mul(g, scale));
      }
      store_first(g, out + row * out_row + column, left);
      store_first(hn::Add(load_first(bias_gradient + column, left), g), bias_gradient + column,
                  left);
    });
  }
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(activate_kernel);
HWY_EXPORT(kept_kernel);
HWY_EXPORT(gradient_kernel);

void activate(RowRange rows, const float* bias, const Dropout* dropout, float* values) {
  HWY_DYNAMIC_DISPATCH(activate_kernel)(rows, bias, dropout, values);
}

void mark_kept(RowRange rows, const Dropout& dropout, std::uint64_t* kept) {
  HWY_DYNAMIC_DISPATCH(kept_kernel)(rows, dropout, kept);
}

void activation_gradient(RowRange rows, const Dropout* dropout, Outputs output,
                         const float* gradient, float* out, std::size_t out_row,
                         float* bias_gradient) {
  HWY_DYNAMIC_DISPATCH(gradient_kernel)(rows, dropout, output, gradient, out, out_row,
                                        bias_gradient);
}

}  // namespace millrace
#endif
