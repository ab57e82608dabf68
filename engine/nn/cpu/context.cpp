#include "engine/nn/cpu/context.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "base/arithmetic.h"
#include "engine/nn/cpu/amx.h"

namespace millrace {

CpuContext::CpuContext(int threads, Precision precision, std::uint64_t workspace_bytes,
                       Bf16Unit unit)
    : Context(at::kCPU, kCacheLine),
      threads_(threads),
      precision_(precision),
      unit_(precision == Precision::kBf16 ? unit : Bf16Unit::kNone),
      memory_(round_up(workspace_bytes, kCacheLine),
              "a trainer's workspace; lower --batch-size, --fanout or --hidden") {
  set_workspace(memory_.as<std::byte>());
  at::set_num_threads(threads);
  // A confident model has subnormal gradients, and arithmetic on those is many times slower.
  at::Context::setFlushDenormal(true);
}

Bf16Unit CpuContext::usable_bf16_unit() {
  return bf16_unit() == Bf16Unit::kAmx && !onednn_has_amx() ? Bf16Unit::kNone : bf16_unit();
}

void CpuContext::parallel(std::uint64_t tasks,
                          const std::function<void(std::uint64_t)>& work) const {
  std::mutex mutex;
  std::exception_ptr failure;
  std::atomic<std::uint64_t> next = 0;
#pragma omp parallel num_threads(threads_) if (tasks > 1)
  {
    at::Context::setFlushDenormal(true);
    try {
      for (std::uint64_t task = 0; (task = next++) < tasks;) work(task);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void CpuContext::for_row_runs(std::uint64_t rows,
                              const std::function<void(std::uint64_t, std::uint64_t)>& work) const {
  constexpr std::uint64_t kRowsPerTask = 256;
  parallel(ceil_div(rows, kRowsPerTask), [&](std::uint64_t task) {
    work(task * kRowsPerTask, std::min(kRowsPerTask, rows - task * kRowsPerTask));
  });
}

at::Tensor CpuContext::make_now(const DenseInput& input) const {
  for_row_runs(input.rows.size(0), [&](std::uint64_t first, std::uint64_t count) {
    input.maker->read_ahead(first, count);
    input.maker->fill(first, count, /*fetched=*/false,
                      input.rows.data_ptr<float>() + first * input.rows.size(1));
  });
  return input.rows;
}

at::Tensor CpuContext::sum_over_rows(
    std::uint64_t rows, std::int64_t size,
    const std::function<void(std::uint64_t, std::uint64_t, float*)>& work) {
  const std::uint64_t parts = gradient_parts(rows, threads_);
  const at::Tensor sums = tensor({static_cast<std::int64_t>(parts), size});
  auto* const values = sums.data_ptr<float>();
  parallel(parts, [&](std::uint64_t part) {
    const std::uint64_t first = rows * part / parts;
    std::fill_n(values + part * size, size, 0.0F);
    work(first, rows * (part + 1) / parts - first, values + part * size);
  });
  for (std::int64_t part = 1; part < sums.size(0); ++part) sums[0].add_(sums[part]);
  return sums[0];
}

}  // namespace millrace
