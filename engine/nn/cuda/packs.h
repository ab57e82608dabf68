#pragma once

// How the kernels read and write rows.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <type_traits>

#include "engine/gpu/launch.h"
#include "engine/nn/cuda/kernels.h"

namespace millrace::gpu {

/// kCount neighbouring values, which one thread reads or writes with one instruction.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount) Pack {
  std::array<T, kCount> values;
};

template <int kCount>
using Floats = std::array<float, kCount>;

template <class T, int kCount>
MILLRACE_GPU Floats<kCount> load(const void* row, std::uint32_t pack) {
  const Pack<T, kCount> raw = static_cast<const Pack<T, kCount>*>(row)[pack];
  Floats<kCount> result;
  for (int i = 0; i < kCount; ++i) {
    if constexpr (std::is_same_v<T, __half>) {
      result[i] = __half2float(raw.values[i]);
    } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      result[i] = __bfloat162float(raw.values[i]);
    } else {
      result[i] = raw.values[i];
    }
  }
  return result;
}

template <class T, int kCount>
MILLRACE_GPU void store(const Floats<kCount>& values, void* row, std::uint32_t pack) {
  Pack<T, kCount> raw;
  for (int i = 0; i < kCount; ++i) {
    if constexpr (std::is_same_v<T, __nv_bfloat16>) {
      raw.values[i] = __float2bfloat16(values[i]);
    } else {
      raw.values[i] = values[i];
    }
  }
  static_cast<Pack<T, kCount>*>(row)[pack] = raw;
}

template <class T>
MILLRACE_GPU T* row_of(Matrix matrix, std::uint64_t row) {
  return static_cast<T*>(matrix.data) + row * matrix.width;
}

/// Runs `Kernel<T, kCount>{arguments...}` on every cell, in the type of `like` and the widest packs
/// that divide `width`.
template <template <class, int> class Kernel, class... Arguments>
void run_on(Matrix like, std::uint64_t width, std::uint64_t rows, std::uint32_t columns,
            Arguments... arguments) {
  if (like.bf16) {
    if (width % 4 == 0) return for_each_cell(rows, columns, Kernel<__nv_bfloat16, 4>{arguments...});
    return for_each_cell(rows, columns, Kernel<__nv_bfloat16, 1>{arguments...});
  }
  if (width % 4 == 0) return for_each_cell(rows, columns, Kernel<float, 4>{arguments...});
  for_each_cell(rows, columns, Kernel<float, 1>{arguments...});
}

/// Likewise, with a cell for each pack of `rows` rows of `width` values.
template <template <class, int> class Kernel, class... Arguments>
void run(Matrix like, std::uint64_t rows, std::uint64_t width, Arguments... arguments) {
  run_on<Kernel>(like, width, rows, static_cast<std::uint32_t>(width % 4 == 0 ? width / 4 : width),
                 arguments...);
}

/// A pack of the row `index` of `rows`, with the dropout of the read at `position`.
template <int kCount>
MILLRACE_GPU Floats<kCount> read(const Rows& rows, std::uint32_t index, std::uint64_t position,
                                 std::uint32_t pack) {
  const std::byte* const cached = rows.table.cached_row(index);
  const std::byte* const row = cached ? cached : rows.table.row(index);
  Floats<kCount> values;
  if (rows.table.stored == FeatureType::kF32) {
    values = load<float, kCount>(row, pack);
  } else {
    values = rows.bf16 ? load<__nv_bfloat16, kCount>(row, pack) : load<__half, kCount>(row, pack);
  }
  if (rows.drop_below == 0) return values;
  const std::uint32_t key = rows.dropout.row_key(position);
  for (int i = 0; i < kCount; ++i)
    values[i] *= Dropout::hash(key, pack * kCount + i) >= rows.drop_below ? rows.kept_scale : 0;
  return values;
}

}  // namespace millrace::gpu
