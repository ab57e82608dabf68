// The scaling of rows on a GPU, with a warp for each row.

#include "engine/nn/cuda/packs.h"

namespace millrace::gpu {
namespace {

template <class T, int kCount>
struct Normalize {
  Normalization op;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, Warp warp) const {
    float* const z = op.normalized + row * out.width;
    const auto width = static_cast<std::uint32_t>(out.width);
    const float count = op.centred ? static_cast<float>(width) : 1;
    const float mean =
        op.centred ? warp_sum(warp, width, [&](std::uint32_t c) { return z[c]; }) / count : 0;
    const auto shifted = [&](std::uint32_t c) { return !op.centred && z[c] < 0 ? 0 : z[c] - mean; };
    const float square =
        warp_sum(warp, width, [&](std::uint32_t c) { return shifted(c) * shifted(c); });
    const float scale = 1 / ::sqrtf(square / count + op.epsilon);
    warp.each(width, [&](std::uint32_t c) {
      if (c == 0) op.scales[row] = scale;
      z[c] = shifted(c) * scale;
      store<T, 1>({op.weight ? z[c] * op.weight[c] : z[c]}, row_of<T>(out, row), c);
    });
  }
};

template <class T, int kCount>
struct NormalizeGradient {
  Normalization op;
  Matrix gradient;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, Warp warp) const {
    const float* const z = op.normalized + row * out.width;
    const auto width = static_cast<std::uint32_t>(out.width);
    const auto weighted = [&](std::uint32_t c) {
      return load<T, 1>(row_of<T>(gradient, row), c)[0] * (op.weight ? op.weight[c] : 1);
    };
    const float count = op.centred ? static_cast<float>(width) : 1;
    const float shift = op.centred ? warp_sum(warp, width, weighted) / count : 0;
    const float along =
        warp_sum(warp, width, [&](std::uint32_t c) { return weighted(c) * z[c]; }) / count;
    warp.each(width, [&](std::uint32_t c) {
      store<T, 1>({op.scales[row] * (weighted(c) - shift - along * z[c])}, row_of<T>(out, row), c);
    });
  }
};

}  // namespace

void normalize(Normalization op, Matrix out) {
  run_by_row<Normalize>(out, 1, op, out);
}

void normalize_gradient(Normalization op, Matrix gradient, Matrix out) {
  run_by_row<NormalizeGradient>(out, 1, op, gradient, out);
}

}  // namespace millrace::gpu
