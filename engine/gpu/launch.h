#pragma once

// Runs per-element functions on the compute stream, without waiting for them. nvcc compiles this
// for the GPU; the tests compile it for the host, with Thrust's serial back end.

#include <thrust/execution_policy.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/gpu/runtime.h"
#include "engine/gpu/scratch.h"

#ifdef __CUDACC__
#define MILLRACE_GPU __device__
/// Lets a loop have several reads from memory under way at once.
#define MILLRACE_UNROLL _Pragma("unroll 4")
#else
#include "engine/random.h"
#define MILLRACE_GPU
#define MILLRACE_UNROLL
#endif

namespace millrace::gpu {

/// Thrust's allocator for one call: it hands out memory that the caller set aside, so that no
/// algorithm calls cudaMalloc or cudaFree, which wait for the GPU.
class Scratch {
 public:
  using value_type = char;

  explicit Scratch(std::span<std::byte> memory) : free_(memory) {}

  char* allocate(std::ptrdiff_t bytes) {
    const std::uint64_t taken = round_up(bytes, kAlignment);
    if (taken > free_.size())
      fail(Kind::kFailed, "Thrust asked for more scratch memory than was planned: this is a bug");
    std::byte* const memory = free_.data();
    free_ = free_.subspan(taken);
    return reinterpret_cast<char*>(memory);
  }

  void deallocate(char* /*memory*/, std::size_t /*bytes*/) {}

 private:
  std::span<std::byte> free_;
};

#ifdef __CUDACC__

inline auto policy(Scratch& scratch) {
  return thrust::cuda::par_nosync(scratch).on(cudaStreamLegacy);
}

constexpr unsigned kBlockThreads = 256;

template <class Work>
__global__ void __launch_bounds__(kBlockThreads)
    cell_kernel(std::uint64_t rows, std::uint32_t columns, Work work) {
  const std::uint64_t stride = std::uint64_t{gridDim.x} * blockDim.y;
  for (auto row = std::uint64_t{blockIdx.x} * blockDim.y + threadIdx.y; row < rows; row += stride) {
    for (std::uint32_t column = threadIdx.x; column < columns; column += blockDim.x) {
      work(row, column);
    }
  }
}

/// Calls `work(row, column)` for every cell, in any order and many at once. Neighbouring threads
/// take neighbouring columns, so that their reads of a row merge.
template <class Work>
void for_each_cell(std::uint64_t rows, std::uint32_t columns, const Work& work) {
  if (rows == 0 || columns == 0) return;
  unsigned across = 1;
  while (across < columns && across < 64) across *= 2;
  const dim3 block(across, kBlockThreads / across);
  const auto blocks =
      static_cast<unsigned>(std::min<std::uint64_t>(ceil_div(rows, block.y), 1 << 20));
  cell_kernel<<<blocks, block, 0, cudaStreamLegacy>>>(rows, columns, work);
  check_launch();
}

__device__ inline void atomic_min(std::uint32_t* at, std::uint32_t value) {
  atomicMin(at, value);
}

__device__ inline void atomic_add(std::uint64_t* at, std::uint64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(at), value);
}

#else

inline auto policy(Scratch& scratch) {
  return thrust::cpp::par(scratch);
}

/// Takes the rows in a scrambled order and the columns backwards, so that code which counts on an
/// order fails here too.
template <class Work>
void for_each_cell(std::uint64_t rows, std::uint32_t columns, const Work& work) {
  const Permutation order(rows, Random(rows, Purpose::kShuffle));
  for (std::uint64_t i = 0; i < rows; ++i) {
    const std::uint64_t row = order[i];
    for (std::uint32_t column = columns; column-- > 0;) work(row, column);
  }
}

inline void atomic_min(std::uint32_t* at, std::uint32_t value) {
  *at = std::min(*at, value);
}

inline void atomic_add(std::uint64_t* at, std::uint64_t value) {
  *at += value;
}

#endif

template <class Work>
struct ByRow {
  Work work;
  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t /*column*/) const { work(row); }
};

/// Calls `work(index)` for every index below `count`, in any order and many at once.
template <class Work>
void for_each_index(std::uint64_t count, const Work& work) {
  for_each_cell(count, 1, ByRow<Work>{work});
}

/// The row that entry `entry` belongs to, given the `rows + 1` offsets of a block.
MILLRACE_GPU inline std::uint32_t row_of_entry(const std::uint32_t* offsets, std::uint32_t rows,
                                               std::uint64_t entry) {
  return count_below(offsets + 1, rows, entry + 1);
}

}  // namespace millrace::gpu
