#pragma once

// Runs per-element functions on the GPU, without waiting for them. nvcc compiles this for the GPU,
// and the tests compile the kernels for the host with tests/gpu/host/launch.h.

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "engine/gpu/runtime.h"

namespace millrace::gpu {

/// A number that an earlier kernel may have left on the GPU, so that the host need not wait for it.
struct Count {
  const std::uint64_t* at;  ///< Null if the number is `most`.
  std::uint64_t most;

  constexpr bool fits() const { return at == nullptr || *at <= most; }
  /// 0 if it is too large, so that later kernels do nothing. The host then reports it.
  constexpr std::uint64_t get() const {
    if (at == nullptr) return most;
    return fits() ? *at : 0;
  }
};

/// Keys and values to sort, and where they go.
struct Pairs {
  const std::uint32_t* keys;
  const std::uint32_t* values;
  std::uint32_t* sorted_keys;
  std::uint32_t* sorted_values;
  std::uint32_t count;
  int key_bits;
};

}  // namespace millrace::gpu

// Each of the two has MILLRACE_GPU, for functions that kernels call, atomics, and these:
//
// `for_each_cell(rows, columns, work)` calls `work(row, column)` for every cell, in any order and
// many at once. Neighbouring threads take neighbouring columns, so that their reads of a row merge.
//
// `for_each_up_to(most, work, stream)` likewise calls `work(index)` below `work.count()`, which the
// GPU works out, and which is at most `most`.
//
// `for_each_row(rows, work)` calls `work(row, warp)` with all the 32 threads of a Warp.
//
// `scan(most, work, scratch)` calls `work.write(i, sum)` for each i up to and with `work.count()`,
// where `sum` is that of `work.value(j)` for j below i. It takes value i before it writes i.
//
// `sort_pairs(pairs, scratch)` sorts stably.
#ifdef __CUDACC__
#include "engine/gpu/cuda/launch.h"
#else
#include MILLRACE_HOST_LAUNCH
#endif

namespace millrace::gpu {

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
