#pragma once

// For engine/gpu/launch.h, which says what these do.

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "base/error.h"

#define MILLRACE_GPU __device__
/// Lets a loop have several reads from memory under way at once.
#define MILLRACE_UNROLL _Pragma("unroll 4")

namespace millrace::gpu {

constexpr unsigned kBlockThreads = 256;
/// At once on a multiprocessor. Left to itself, ptxas spills a few registers to fit more.
constexpr unsigned kFewestBlocks = 3;

/// Every lane calls each of these. Index i goes to lane i % 32, so a lane sees its own writes.
struct Warp {
  static constexpr unsigned kLanes = 32;

  template <class Work>
  __device__ void each(std::uint32_t count, const Work& work) const {
    for (std::uint32_t i = threadIdx.x; i < count; i += kLanes) work(i);
  }

  /// Every lane gets the same bits.
  template <class T, class Value, class Join>
  __device__ T reduce(std::uint32_t count, T result, const Value& value, const Join& join) const {
    each(count, [&](std::uint32_t i) { result = join(result, value(i)); });
    for (unsigned apart = kLanes / 2; apart > 0; apart /= 2)
      result = join(result, __shfl_xor_sync(~0U, result, apart));
    return result;
  }

  /// Shows each lane what the others have written.
  __device__ void sync() const { __syncwarp(); }
};

template <class Work>
__global__ void __launch_bounds__(kBlockThreads, kFewestBlocks)
    cell_kernel(std::uint64_t rows, std::uint32_t columns, Work work) {
  const std::uint64_t stride = std::uint64_t{gridDim.x} * blockDim.y;
  for (auto row = std::uint64_t{blockIdx.x} * blockDim.y + threadIdx.y; row < rows; row += stride) {
    for (std::uint32_t column = threadIdx.x; column < columns; column += blockDim.x) {
      work(row, column);
    }
  }
}

template <class Work>
__global__ void __launch_bounds__(kBlockThreads, kFewestBlocks) counted_kernel(Work work) {
  const std::uint64_t count = work.count();
  const std::uint64_t stride = std::uint64_t{gridDim.x} * blockDim.x;
  for (auto i = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride)
    work(i);
}

template <class Work>
__global__ void __launch_bounds__(kBlockThreads, kFewestBlocks)
    warp_kernel(std::uint64_t rows, Work work) {
  const std::uint64_t stride = std::uint64_t{gridDim.x} * blockDim.y;
  for (auto row = std::uint64_t{blockIdx.x} * blockDim.y + threadIdx.y; row < rows; row += stride)
    work(row, Warp());
}

inline unsigned blocks_for(std::uint64_t count, unsigned each, std::uint64_t most = 1 << 20) {
  return static_cast<unsigned>(std::min(ceil_div(count, each), most));
}

template <class Work>
void for_each_cell(std::uint64_t rows, std::uint32_t columns, const Work& work) {
  if (rows == 0 || columns == 0) return;
  unsigned across = 1;
  while (across < columns && across < 64) across *= 2;
  const dim3 block(across, kBlockThreads / across);
  cell_kernel<<<blocks_for(rows, block.y), block, 0, cudaStreamLegacy>>>(rows, columns, work);
  check_launch();
}

/// Work on another stream mostly waits for the bus, and leaves the rest of the GPU to the step.
template <class Work>
void for_each_up_to(std::uint64_t most, const Work& work, Stream stream = Stream::kCompute) {
  if (most == 0) return;
  counted_kernel<<<blocks_for(most, kBlockThreads, stream == Stream::kCompute ? 8192 : 128),
                   kBlockThreads, 0, static_cast<cudaStream_t>(native_handle(stream))>>>(work);
  check_launch();
}

template <class Work>
void for_each_row(std::uint64_t rows, const Work& work) {
  if (rows == 0) return;
  const dim3 block(Warp::kLanes, kBlockThreads / Warp::kLanes);
  warp_kernel<<<blocks_for(rows, block.y), block, 0, cudaStreamLegacy>>>(rows, work);
  check_launch();
}

/// `call` is one of CUB's, and gets memory that the caller set aside, since cudaMalloc would wait
/// for the GPU.
template <class Call>
void with_scratch(std::span<std::byte> scratch, const Call& call) {
  std::size_t bytes = 0;
  cudaError_t status = call(nullptr, bytes);
  if (status == cudaSuccess && bytes > scratch.size())
    fail(Kind::kFailed, "CUB asked for more scratch memory than was planned: this is a bug");
  if (status == cudaSuccess) status = call(scratch.data(), bytes);
  check_launch();
  if (status != cudaSuccess) fail(Kind::kFailed, "CUB failed ({}).", cudaGetErrorName(status));
}

template <class Work>
struct ScanValue {
  Work work;
  __device__ std::uint64_t operator()(std::uint64_t i) const {
    return i < work.count() ? work.value(i) : 0;
  }
};

template <class Work>
struct ScanWrite {
  Work work;
  __device__ void operator()(std::uint64_t i, std::uint64_t sum) const {
    if (i <= work.count()) work.write(i, sum);
  }
};

template <class Work>
void scan(std::uint64_t most, const Work& work, std::span<std::byte> scratch) {
  const thrust::transform_iterator<ScanValue<Work>, thrust::counting_iterator<std::uint64_t>,
                                   std::uint64_t, std::uint64_t>
      values(thrust::counting_iterator<std::uint64_t>(0), ScanValue<Work>{work});
  const auto sums = thrust::make_tabulate_output_iterator(ScanWrite<Work>{work});
  with_scratch(scratch, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(memory, bytes, values, sums, most + 1, cudaStreamLegacy);
  });
}

/// A template, so that only a file that sorts has CUB's kernels for it.
template <class Sorted>
void sort_pairs(Sorted pairs, std::span<std::byte> scratch) {
  with_scratch(scratch, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, pairs.keys, pairs.sorted_keys,
                                           pairs.values, pairs.sorted_values, pairs.count, 0,
                                           pairs.key_bits, cudaStreamLegacy);
  });
}

__device__ inline void atomic_min(std::uint32_t* at, std::uint32_t value) {
  atomicMin(at, value);
}

/// Returns whether it was `expected`.
__device__ inline bool atomic_replace(std::uint32_t* at, std::uint32_t expected,
                                      std::uint32_t value) {
  return atomicCAS(at, expected, value) == expected;
}

/// Returns what it was.
__device__ inline std::uint64_t atomic_add(std::uint64_t* at, std::uint64_t value) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(at), value);
}

}  // namespace millrace::gpu
