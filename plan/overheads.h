#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace millrace {

// A process's own memory before it does any work, with room to spare: code's data, stacks, gRPC,
// and for a trainer libtorch and UCX. On a GPU, CUDA's too.
constexpr std::uint64_t kSamplerOverhead = 16 * kMiB;
constexpr std::uint64_t kTrainerOverhead = 128 * kMiB;
constexpr std::uint64_t kPredictorOverhead = 192 * kMiB;
constexpr std::uint64_t kThreadOverhead = 8 * kMiB;
constexpr std::uint64_t kGpuSamplerOverhead = 384 * kMiB;
constexpr std::uint64_t kGpuTrainerOverhead = 1536 * kMiB;

// What a process takes of a GPU besides its own arrays, with room to spare: a CUDA context, and for
// a trainer libtorch's kernels, cuBLAS's workspace and the buffer that fills the cache.
constexpr std::uint64_t kSamplerOnGpu = 640 * kMiB;
constexpr std::uint64_t kTrainerOnGpu = 1280 * kMiB;
constexpr std::uint64_t kNcclOverhead = 1536 * kMiB;

}  // namespace millrace
