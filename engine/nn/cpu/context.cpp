#include "engine/nn/cpu/context.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <omp.h>

#include <atomic>
#include <exception>
#include <mutex>

#include "base/arithmetic.h"

namespace millrace {

CpuContext::CpuContext(int threads, MatrixLibrary library, std::uint64_t workspace_bytes)
    : Context(at::kCPU, kCacheLine),
      threads_(threads),
      library_(library),
      memory_(round_up(workspace_bytes, kCacheLine),
              "a trainer's workspace; lower --batch-size, --fanout or --hidden") {
  set_workspace(memory_.as<std::byte>());
  at::set_num_threads(threads);
  // libtorch's own copy of oneDNN shares symbols with ours, so it must not run.
  at::globalContext().setUserEnabledMkldnn(false);
  // A confident model has subnormal gradients, and arithmetic on those is many times slower.
  at::Context::setFlushDenormal(true);
}

void CpuContext::parallel(std::uint64_t tasks,
                          const std::function<void(std::uint64_t)>& work) const {
  std::mutex mutex;
  std::exception_ptr failure;
  std::atomic<std::uint64_t> next = 0;
#pragma omp parallel num_threads(threads_) if (tasks > 1)
  {
    at::internal::lazy_init_num_threads();
    at::Context::setFlushDenormal(true);
    omp_set_num_threads(1);  // Until this region ends.
    try {
      for (std::uint64_t task = 0; (task = next++) < tasks;) work(task);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace millrace
