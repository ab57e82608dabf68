#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <sys/auxv.h>

namespace millrace {

/// Runs `test` once with each instruction set that was compiled and that this CPU has.
template <class Test>
void for_each_vector_target(const Test& test) {
#ifdef __aarch64__
  // conda-forge's Highway 1.3 does not detect this one. Older C libraries do not name the bit.
  constexpr unsigned long kHwcap2Bf16 = 1UL << 14;
  if (getauxval(AT_HWCAP2) & kHwcap2Bf16) {
    hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() | HWY_NEON_BF16);
  }
#endif
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  // Only the products have a variant for AMD's bf16, whose instructions Intel's later CPUs have
  // too.
  hwy::SetSupportedTargetsForTest(0);
  if (hwy::SupportedTargets() & (HWY_AVX3_ZEN4 | HWY_AVX3_SPR)) {
    SCOPED_TRACE("AVX3_ZEN4");
    hwy::SetSupportedTargetsForTest(HWY_AVX3_ZEN4 | HWY_AVX3);
    test();
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace millrace
