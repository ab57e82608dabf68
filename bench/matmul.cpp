// Times the standard step's dense layers, forward and backward, with each matrix library in turn.
// Prints one line of JSON: the best rate of each, in GFLOP/s.

#include <ATen/ops/randn.h>

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/host.h"
#include "engine/nn/cpu/context.h"

namespace millrace {
namespace {

struct Layer {
  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor gradient;

  Layer(std::int64_t rows, std::int64_t inputs, std::int64_t outputs, bool hidden_input)
      : input(at::randn({rows, inputs}).requires_grad_(hidden_input)),
        weight(at::randn({inputs, outputs}).requires_grad_()),
        bias(at::randn({outputs}).requires_grad_()),
        gradient(at::randn({rows, outputs})) {
    weight.mutable_grad() = at::randn({inputs, outputs});
  }

  double flop() const {
    const std::int64_t products = input.requires_grad() ? 3 : 2;
    return static_cast<double>(products * 2 * input.size(0) * weight.numel());
  }
};

double gflops(Context& context, std::span<const Layer> layers) {
  double flop = 0;
  const Stopwatch watch;
  for (const Layer& layer : layers) {
    context.reset();
    context.dense(layer.input, layer.weight, layer.bias, Dropout{0.5, {0, Purpose::kDropout}})
        .backward(layer.gradient, {}, /*create_graph=*/false, at::TensorList(layer.weight));
    flop += layer.flop();
  }
  return flop / watch.seconds() / 1e9;
}

void run() {
  const std::array layers{Layer(107'000, 200, 256, false), Layer(11'000, 512, 256, true)};
  CpuContext libtorch(available_cores(), MatrixLibrary::kLibtorch, 1024 * kMiB);
  CpuContext preferred(available_cores(), preferred_matrix_library(), 1024 * kMiB);
  double libtorch_rate = 0;
  double preferred_rate = 0;
  for (int round = 0; round < 10; ++round) {
    libtorch_rate = std::max(libtorch_rate, gflops(libtorch, layers));
    preferred_rate = std::max(preferred_rate, gflops(preferred, layers));
  }
  fmt::print("{{\"libtorch_gflops\": {:.0f}, \"chosen\": \"{}\", \"chosen_gflops\": {:.0f}}}\n",
             libtorch_rate, name_of(preferred.library()), preferred_rate);
}

}  // namespace
}  // namespace millrace

int main() {
  try {
    millrace::run();
    return 0;
  } catch (...) {
    return millrace::report_current_error();
  }
}
