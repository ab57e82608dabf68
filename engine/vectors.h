// Highway's kernels include this after <hwy/highway.h>, once for each instruction set.
#if defined(MILLRACE_ENGINE_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_ENGINE_VECTORS_H
#undef MILLRACE_ENGINE_VECTORS_H
#else
#define MILLRACE_ENGINE_VECTORS_H
#endif

#include <hwy/highway.h>

#include <cstddef>

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr std::size_t kLanes = hn::MaxLanes(Floats());

// Up to `count` values. Highway's LoadN and StoreN take a mask even for a whole vector, and AMD's
// masked store is over ten times as slow as a plain one.

HWY_INLINE Vector load_first(const float* values, std::size_t count) {
  return count >= kLanes ? hn::LoadU(Floats(), values) : hn::LoadN(Floats(), values, count);
}

HWY_INLINE void store_first(Vector values, float* out, std::size_t count) {
  if (count >= kLanes) {
    hn::StoreU(values, Floats(), out);
  } else {
    hn::StoreN(values, Floats(), out, count);
  }
}

}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
