#pragma once

#include <string>
#include <vector>

#include "engine/gpu/device.h"

namespace millrace {

struct Check {
  std::string name;
  bool passed = false;
  std::string detail;
  bool skipped = false;  ///< It could not be tried, which is no failure.

  bool failed() const { return !passed && !skipped; }
  const char* verdict() const {
    if (skipped) return "skipped";
    return passed ? "ok" : "FAILED";
  }
};

/// Tries a device on a small random graph. A GPU's sampler and training step are held against the
/// CPU's; the CPU has to learn. It selects the GPU, so each takes a process of its own. An error
/// becomes a check that failed.
std::vector<Check> self_test(Device device);

}  // namespace millrace
