// The best rates that this host reaches on all its cores: of matrix products, by libtorch and by
// Millrace's kernel on factors that stay in the cache, and of reading memory. Prints one line of
// JSON. The rate in bf16 is 0 on a CPU where Millrace has no instructions for it.

#include <ATen/ops/mm.h>
#include <ATen/ops/rand.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/error.h"
#include "base/host.h"
#include "base/huge_buffer.h"
#include "base/parallel.h"
#include "engine/nn/cpu/amx.h"

namespace millrace {
namespace {

/// In billions a second.
double best_rate(double amount, const std::function<void()>& work) {
  double best = 0;
  for (int round = 0; round < 10; ++round) {
    const Stopwatch watch;
    work();
    best = std::max(best, amount / watch.seconds() / 1e9);
  }
  return best;
}

double libtorch_gflops() {
  const at::Tensor a = at::rand({20'000, 256});
  const at::Tensor b = at::rand({256, 256});
  at::Tensor out = at::rand({20'000, 256});
  return best_rate(2.0 * 20'000 * 256 * 256, [&] { at::mm_out(out, a, b); });
}

/// With `bf16`, each word of the factors counts for two values.
double own_gflops(bool bf16) {
  constexpr std::size_t kRows = 48;
  constexpr std::size_t kSide = 256;
  constexpr std::size_t kRepeats = 1000;
  // Rounded, so that no half of a word is subnormal or NaN as bf16.
  const at::Tensor factors = at::rand({kSide, kSide}).to(at::kBFloat16).to(at::kFloat);
  const auto in_bf16 = bf16_unit() == Bf16Unit::kAmx ? multiply_on_amx : multiply_bf16;
  const auto kernel = bf16 ? in_bf16 : multiply;
  const int cores = available_cores();
  const auto repeat = [&](std::uint64_t /*core*/, std::uint64_t /*count*/) {
    const at::Tensor out = factors.clone();
    const auto* const values = factors.const_data_ptr<float>();
    for (std::size_t i = 0; i < kRepeats; ++i) {
      kernel({.rows = kRows,
              .depth = kSide,
              .width = kSide,
              .a = values,
              .a_row = kSide,
              .b = values,
              .b_step = kPanel,
              .b_panel = kSide * kPanel,
              .out = out.data_ptr<float>(),
              .out_row = kSide});
    }
  };
  return best_rate((bf16 ? 4.0 : 2.0) * kRows * kSide * kSide * kRepeats * cores,
                   [&] { for_each_chunk(cores, 1, {}, repeat); });
}

double gigabytes_read() {
  const HugeBuffer memory(2048 * kMiB, "the benchmark");
  const std::span bytes = memory.as<char>();
  std::ranges::fill(bytes, 1);
  const auto scan = [&](std::uint64_t first, std::uint64_t count) {
    if (std::memchr(&bytes[first], 0, count)) fail(Kind::kFailed, "the memory has changed");
  };
  return best_rate(static_cast<double>(bytes.size()),
                   [&] { for_each_chunk(bytes.size(), 16 * kMiB, {}, scan); });
}

}  // namespace
}  // namespace millrace

int main() {
  using namespace millrace;
  try {
    const double own = own_gflops(false);
    const double own_bf16 = bf16_unit() == Bf16Unit::kNone ? 0 : own_gflops(true);
    const double memory = gigabytes_read();  // Before libtorch's threads, which go on spinning.
    fmt::print(
        "{{\"own_gflops\": {:.0f}, \"bf16_gflops\": {:.0f}, \"memory_gbps\": {:.1f}, "
        "\"libtorch_gflops\": {:.0f}}}\n",
        own, own_bf16, memory, libtorch_gflops());
    return 0;
  } catch (...) {
    return report_current_error();
  }
}
