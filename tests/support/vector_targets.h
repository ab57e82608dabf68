#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace millrace {

/// Runs `test` once with each instruction set that was compiled and that this CPU has.
template <class Test>
void for_each_vector_target(const Test& test) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace millrace
