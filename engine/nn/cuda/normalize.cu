// The scaling of rows on a GPU, with a thread for each row.

#include "engine/nn/cuda/packs.h"

namespace millrace::gpu {
namespace {

template <class T, int kCount>
struct Normalize {
  Normalization op;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t /*column*/) const {
    float* const z = op.normalized + row * out.width;
    const float count = op.centred ? static_cast<float>(out.width) : 1;
    float sum = 0;
    for (std::uint32_t c = 0; c < out.width; ++c) sum += z[c];
    float square = 0;
    for (std::uint32_t c = 0; c < out.width; ++c) {
      if (op.centred) z[c] -= sum / count;
      if (!op.centred && z[c] < 0) z[c] = 0;
      square += z[c] * z[c];
    }
    const float scale = op.scales[row] = 1 / ::sqrtf(square / count + op.epsilon);
    for (std::uint32_t c = 0; c < out.width; ++c) {
      z[c] *= scale;
      store<T, 1>({op.weight ? z[c] * op.weight[c] : z[c]}, row_of<T>(out, row), c);
    }
  }
};

template <class T, int kCount>
struct NormalizeGradient {
  Normalization op;
  Matrix gradient;
  Matrix out;

  MILLRACE_GPU void operator()(std::uint64_t row, std::uint32_t /*column*/) const {
    const float* const z = op.normalized + row * out.width;
    const auto weighted = [&](std::uint32_t c) {
      return load<T, 1>(row_of<T>(gradient, row), c)[0] * (op.weight ? op.weight[c] : 1);
    };
    const float count = op.centred ? static_cast<float>(out.width) : 1;
    float shift = 0;
    float along = 0;
    for (std::uint32_t c = 0; c < out.width; ++c) {
      if (op.centred) shift += weighted(c) / count;
      along += weighted(c) * z[c] / count;
    }
    for (std::uint32_t c = 0; c < out.width; ++c)
      store<T, 1>({op.scales[row] * (weighted(c) - shift - along * z[c])}, row_of<T>(out, row), c);
  }
};

}  // namespace

void normalize(Normalization op, Matrix out) {
  run_on<Normalize>(out, 1, out.rows, 1, op, out);
}

void normalize_gradient(Normalization op, Matrix gradient, Matrix out) {
  run_on<NormalizeGradient>(out, 1, out.rows, 1, op, gradient, out);
}

}  // namespace millrace::gpu
