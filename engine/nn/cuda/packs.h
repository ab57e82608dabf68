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

/// Gives `launch` a `Kernel<T, kCount>{arguments...}`, in the type of `like` and the widest packs
/// that divide `width`.
template <template <class, int> class Kernel, class Launch, class... Arguments>
void dispatch(Matrix like, std::uint64_t width, const Launch& launch, Arguments... arguments) {
  if (like.bf16) {
    if (width % 4 == 0) return launch(Kernel<__nv_bfloat16, 4>{arguments...});
    return launch(Kernel<__nv_bfloat16, 1>{arguments...});
  }
  if (width % 4 == 0) return launch(Kernel<float, 4>{arguments...});
  launch(Kernel<float, 1>{arguments...});
}

/// Runs it with a thread for each pack of `rows` rows of `width` values.
template <template <class, int> class Kernel, class... Arguments>
void run(Matrix like, std::uint64_t rows, std::uint64_t width, Arguments... arguments) {
  const auto packs = static_cast<std::uint32_t>(width % 4 == 0 ? width / 4 : width);
  dispatch<Kernel>(
      like, width, [=](const auto& kernel) { for_each_cell(rows, packs, kernel); }, arguments...);
}

/// Runs it with a warp for each of the rows of `like`.
template <template <class, int> class Kernel, class... Arguments>
void run_by_row(Matrix like, std::uint64_t width, Arguments... arguments) {
  dispatch<Kernel>(
      like, width, [=](const auto& kernel) { for_each_row(like.rows, kernel); }, arguments...);
}

MILLRACE_GPU inline void note_edge(EdgeNotes notes, std::uint32_t edge, std::uint64_t row) {
  notes.numbers[edge] = edge;
  notes.destinations[edge] = static_cast<std::uint32_t>(row);
}

/// The sum of `value(i)` for each i below `count`, in all the lanes.
template <class T = float, class Value>
MILLRACE_GPU T warp_sum(Warp warp, std::uint32_t count, const Value& value) {
  return warp.reduce(count, T{0}, value, [](T a, T b) { return a + b; });
}

template <int kCount>
MILLRACE_GPU void drop(Floats<kCount>& values, const Mask& mask, std::uint64_t row,
                       std::uint32_t pack) {
  if (mask.threshold == 0) return;
  const std::uint32_t key = mask.dropout.row_key(row);
  for (int i = 0; i < kCount; ++i)
    values[i] *= Dropout::hash(key, pack * kCount + i) >= mask.threshold ? mask.scale : 0;
}

/// ReLU and dropout. NaN passes through both.
template <int kCount>
MILLRACE_GPU void rectify(Floats<kCount>& values, const Mask& mask, std::uint64_t row,
                          std::uint32_t pack) {
  for (float& value : values) value = value < 0 ? 0 : value;
  drop<kCount>(values, mask, row, pack);
}

/// A pack of the row `index` of `rows`, with the dropout of the read at `position`.
template <int kCount>
MILLRACE_GPU Floats<kCount> read(const Rows& rows, std::uint32_t index, std::uint64_t position,
                                 std::uint32_t pack) {
  const RowTable& table = rows.table;
  const std::byte* const row = table.row(index);
  const std::uint32_t first = pack * kCount;
  Floats<kCount> values;
  if (table.stored == FeatureType::kF32) {
    values = load<float, kCount>(row, pack);
  } else if (table.stored == FeatureType::kInt8) {
    values = load<std::int8_t, kCount>(row, pack);
    for (int i = 0; i < kCount; ++i)
      values[i] = (values[i] - table.scales[table.width + first + i]) * table.scales[first + i];
  } else {
    values = table.stored == FeatureType::kBf16 ? load<__nv_bfloat16, kCount>(row, pack)
                                                : load<__half, kCount>(row, pack);
  }
  if (rows.bias) {
    for (int i = 0; i < kCount; ++i) values[i] += rows.bias[first + i];
    rectify<kCount>(values, rows.activation, index, pack);
  }
  drop<kCount>(values, rows.of_reads, position, pack);
  return values;
}

}  // namespace millrace::gpu
