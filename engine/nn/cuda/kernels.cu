#include "engine/nn/cuda/kernels.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/sort.h>

#include <array>
#include <type_traits>

#include "engine/gpu/launch.h"

namespace millrace::gpu {
namespace {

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

/// Runs `Kernel<T, kCount>{arguments...}` over `rows` rows of `width` values, in the type of `like`
/// and the widest packs that divide a row.
template <template <class, int> class Kernel, class... Arguments>
void run(Matrix like, std::uint64_t rows, std::uint64_t width, Arguments... arguments) {
  const auto packs = static_cast<std::uint32_t>(width % 4 == 0 ? width / 4 : width);
  if (like.bf16) {
    if (packs < width) return for_each_cell(rows, packs, Kernel<__nv_bfloat16, 4>{arguments...});
    return for_each_cell(rows, packs, Kernel<__nv_bfloat16, 1>{arguments...});
  }
  if (packs < width) return for_each_cell(rows, packs, Kernel<float, 4>{arguments...});
  for_each_cell(rows, packs, Kernel<float, 1>{arguments...});
}

/// `find` gives the address of a row of In.
template <class In, class Out, int kCount, class Find>
MILLRACE_GPU void write_mean_and_self(const Find& find, const std::uint32_t* offsets,
                                      const std::uint32_t* sources, std::uint32_t self, Matrix out,
                                      std::uint64_t row, std::uint32_t pack) {
  const std::uint32_t begin = offsets[row];
  const std::uint32_t end = offsets[row + 1];
  const Floats<kCount> own = load<In, kCount>(find(self), pack);
  Floats<kCount> sum{};
  MILLRACE_UNROLL
  for (std::uint32_t e = begin; e < end; ++e) {
    const Floats<kCount> values = load<In, kCount>(find(sources[e]), pack);
    for (int i = 0; i < kCount; ++i) sum[i] += values[i];
  }
  const float share = 1.0F / static_cast<float>(end > begin ? end - begin : 1);
  for (float& value : sum) value *= share;
  store<Out, kCount>(sum, row_of<Out>(out, row), pack);
  store<Out, kCount>(own, row_of<Out>(out, row) + out.width / 2, pack);
}

template <class T, int kCount>
struct Gather {
  RowTable features;
  const std::uint32_t* offsets;
  const std::uint32_t* sources;
  const NodeId* nodes;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    const auto find = [this](std::uint32_t index) {
      const std::byte* const cached = features.cached_row(index);
      return cached ? cached : features.row(index);
    };
    if (features.stored == FeatureType::kF16) {
      write_mean_and_self<__half, T, kCount>(find, offsets, sources, nodes[row], out, row, pack);
    } else {
      write_mean_and_self<float, T, kCount>(find, offsets, sources, nodes[row], out, row, pack);
    }
  }
};

template <class T, int kCount>
struct MeanAndSelf {
  Matrix input;
  const std::uint32_t* offsets;
  const std::uint32_t* sources;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    const auto find = [this](std::uint32_t index) { return row_of<T>(input, index); };
    write_mean_and_self<T, T, kCount>(find, offsets, sources, static_cast<std::uint32_t>(row), out,
                                      row, pack);
  }
};

template <class T, int kCount>
struct MeanAndSelfGradient {
  Matrix gradient;
  const std::uint32_t* offsets;
  const std::uint32_t* reversed_offsets;
  const std::uint32_t* destinations;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t source, std::uint32_t pack) const {
    Floats<kCount> sum{};
    if (source < gradient.rows)
      sum = load<T, kCount>(row_of<T>(gradient, source) + out.width, pack);
    MILLRACE_UNROLL
    for (std::uint32_t e = reversed_offsets[source]; e < reversed_offsets[source + 1]; ++e) {
      const std::uint32_t row = destinations[e];
      const float share = 1.0F / static_cast<float>(offsets[row + 1] - offsets[row]);
      const Floats<kCount> values = load<T, kCount>(row_of<T>(gradient, row), pack);
      for (int i = 0; i < kCount; ++i) sum[i] += values[i] * share;
    }
    store<T, kCount>(sum, row_of<T>(out, source), pack);
  }
};

template <class T, int kCount>
struct Activate {
  Matrix values;
  const float* bias;
  bool activated;
  Dropout dropout;
  float scale;  // With the threshold, worked out once: doubles are slow on most GPUs.
  std::uint32_t threshold;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    Floats<kCount> y = load<T, kCount>(row_of<T>(values, row), pack);
    const std::uint32_t key = dropout.row_key(row);
    for (int i = 0; i < kCount; ++i) {
      const std::uint32_t column = pack * kCount + i;
      y[i] += bias[column];
      if (!activated) continue;
      if (y[i] < 0) y[i] = 0;
      y[i] *= Dropout::hash(key, column) >= threshold ? scale : 0;
    }
    store<T, kCount>(y, row_of<T>(values, row), pack);
  }
};

/// An output is positive just where the ReLU was active and dropout kept it.
template <class T, int kCount>
struct ActivationGradient {
  Matrix output;
  Matrix gradient;
  float scale;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t pack) const {
    const Floats<kCount> y = load<T, kCount>(row_of<T>(output, row), pack);
    Floats<kCount> g = load<T, kCount>(row_of<T>(gradient, row), pack);
    for (int i = 0; i < kCount; ++i) g[i] = y[i] > 0 ? g[i] * scale : 0;
    store<T, kCount>(g, row_of<T>(out, row), pack);
  }
};

void reverse(const Block& block, std::uint64_t source_count, ReversedBlock room) {
  const auto rows = static_cast<std::uint32_t>(block.destinations());
  const auto edges = static_cast<std::uint32_t>(block.sources.size());
  const std::uint32_t* const offsets = block.offsets.data();
  const std::uint32_t* const sources = block.sources.data();
  for_each_index(edges, [=] MILLRACE_GPU(std::uint64_t e) {
    room.sources[e] = sources[e];
    room.destinations[e] = row_of_entry(offsets, rows, e);
  });
  Scratch scratch(room.scratch);
  thrust::stable_sort_by_key(policy(scratch), room.sources, room.sources + edges,
                             room.destinations);
  for_each_index(source_count + 1, [=] MILLRACE_GPU(std::uint64_t source) {
    room.offsets[source] = count_below(room.sources, edges, source);
  });
}

}  // namespace

void gather(const RowTable& features, const Block& block, const NodeId* nodes, Matrix out) {
  run<Gather>(out, out.rows, features.width, features, block.offsets.data(), block.sources.data(),
              nodes, out);
}

void mean_and_self(Matrix input, const Block& block, Matrix out) {
  run<MeanAndSelf>(out, out.rows, input.width, input, block.offsets.data(), block.sources.data(),
                   out);
}

void mean_and_self_gradient(Matrix gradient, const Block& block, ReversedBlock room, Matrix out) {
  reverse(block, out.rows, room);
  run<MeanAndSelfGradient>(out, out.rows, out.width, gradient, block.offsets.data(), room.offsets,
                           room.destinations, out);
}

void activate(Matrix values, const float* bias, const std::optional<Dropout>& activation) {
  const Dropout dropout = activation.value_or(Dropout{0, {0, Purpose::kDropout}});
  run<Activate>(values, values.rows, values.width, values, bias, activation.has_value(), dropout,
                dropout.scale(), dropout.threshold());
}

void activation_gradient(Matrix output, Matrix gradient, const Dropout& dropout, Matrix out) {
  run<ActivationGradient>(out, out.rows, out.width, output, gradient, dropout.scale(), out);
}

}  // namespace millrace::gpu
