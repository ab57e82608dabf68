#include "engine/dataset/feature_type.h"

#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/dataset/feature_type.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>

#include "engine/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

using Halves = hn::Rebind<hwy::float16_t, Floats>;
using HalfBits = hn::Rebind<Half, Floats>;

void narrow(const float* in, std::size_t count, Half* out) {
  for (std::size_t i = 0; i < count; i += hn::Lanes(Floats())) {
    const auto halves = hn::DemoteTo(Halves(), hn::LoadN(Floats(), in + i, count - i));
    hn::StoreN(hn::BitCast(HalfBits(), halves), HalfBits(), out + i, count - i);
  }
}

void widen(const Half* in, std::size_t count, float* out) {
  for (std::size_t i = 0; i < count; i += hn::Lanes(Floats())) {
    const auto halves = hn::BitCast(Halves(), hn::LoadN(HalfBits(), in + i, count - i));
    store_first(hn::PromoteTo(Floats(), halves), out + i, count - i);
  }
}

void widen_bf16(const Half* in, std::size_t count, float* out) {
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  for (std::size_t i = 0; i < count; i += hn::Lanes(Floats())) {
    const auto values = hn::BitCast(narrow, hn::LoadN(HalfBits(), in + i, count - i));
    store_first(hn::PromoteTo(Floats(), values), out + i, count - i);
  }
}

void widen_int8(const std::int8_t* in, const float* scales, std::size_t count, float* out) {
  const Floats d;
  const hn::Rebind<std::int8_t, Floats> bytes;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const Vector levels = hn::ConvertTo(
        d, hn::PromoteTo(hn::RebindToSigned<Floats>(), hn::LoadN(bytes, in + i, count - i)));
    const Vector values = hn::Mul(hn::Sub(levels, load_first(scales + count + i, count - i)),
                                  load_first(scales + i, count - i));
    store_first(hn::IfThenElse(hn::Eq(levels, hn::Set(d, kMissingInt8)), hn::NaN(d), values),
                out + i, count - i);
  }
}

std::size_t find_not_below(const float* values, std::size_t count, float limit) {
  const Floats d;
  for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto below = hn::Lt(hn::Abs(hn::LoadN(d, values + i, count - i)), hn::Set(d, limit));
    if (!hn::AllTrue(d, below)) return i + hn::FindKnownFirstTrue(d, hn::Not(below));
  }
  return count;
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(narrow);
HWY_EXPORT(widen);
HWY_EXPORT(widen_bf16);
HWY_EXPORT(widen_int8);
HWY_EXPORT(find_not_below);

void to_half(std::span<const float> in, std::span<Half> out) {
  HWY_DYNAMIC_DISPATCH(narrow)(in.data(), in.size(), out.data());
}

void to_float(std::span<const Half> in, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(widen)(in.data(), in.size(), out.data());
}

void decode_row(FeatureType type, const std::byte* row, const float* scales, std::span<float> out) {
  const auto* const halves = reinterpret_cast<const Half*>(row);
  switch (type) {
    case FeatureType::kF32:
      std::memcpy(out.data(), row, out.size_bytes());
      break;
    case FeatureType::kF16:
      to_float({halves, out.size()}, out);
      break;
    case FeatureType::kBf16:
      HWY_DYNAMIC_DISPATCH(widen_bf16)(halves, out.size(), out.data());
      break;
    case FeatureType::kInt8:
      HWY_DYNAMIC_DISPATCH(widen_int8)
      (reinterpret_cast<const std::int8_t*>(row), scales, out.size(), out.data());
      break;
  }
}

std::size_t find_unusable(std::span<const float> values, FeatureType type) {
  // 65,520 is halfway from the largest f16 to the next power of two, and rounds to infinity.
  const float limit = type == FeatureType::kF16 ? 65520.0F : std::numeric_limits<float>::infinity();
  return HWY_DYNAMIC_DISPATCH(find_not_below)(values.data(), values.size(), limit);
}

}  // namespace millrace
#endif
