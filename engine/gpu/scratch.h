#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace millrace::gpu {

/// What cudaMalloc aligns to, and Thrust expects.
constexpr std::uint64_t kAlignment = 256;

// The temporary memory that CUB takes for `count` elements, with room to spare.

constexpr std::uint64_t scan_scratch_bytes(std::uint64_t count) {
  return kMiB + count / 4;
}

/// For pairs of 32-bit words: a second copy of both, and the digits' counts.
constexpr std::uint64_t sort_scratch_bytes(std::uint64_t count) {
  return kMiB + 12 * count;
}

}  // namespace millrace::gpu
