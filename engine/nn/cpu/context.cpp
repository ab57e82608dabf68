#include "engine/nn/cpu/context.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <ATen/ops/from_blob.h>
#include <c10/util/accumulate.h>
#include <omp.h>

#include <exception>
#include <mutex>

#include "base/arithmetic.h"
#include "base/error.h"

namespace millrace {

Context::Context(int threads, MatrixLibrary library, std::uint64_t workspace_bytes)
    : threads_(threads),
      library_(library),
      workspace_(round_up(workspace_bytes, kCacheLine),
                 "a trainer's workspace; lower --batch-size, --fanout or --hidden") {
  at::set_num_threads(threads);
  // libtorch's own copy of oneDNN shares symbols with ours, so it must not run.
  at::globalContext().setUserEnabledMkldnn(false);
  // A confident model has subnormal gradients, and arithmetic on those is many times slower.
  at::Context::setFlushDenormal(true);
}

void Context::parallel(std::uint64_t tasks, const std::function<void(std::uint64_t)>& work) const {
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

at::Tensor Context::tensor(at::IntArrayRef shape) {
  void* const data = take(c10::multiply_integers(shape) * sizeof(float));
  ++live_tensors_;
  return at::from_blob(data, shape, [this](void* /*data*/) { --live_tensors_; }, at::kFloat);
}

void Context::reset() {
  if (live_tensors_ != 0) fail(Kind::kFailed, "a tensor outlived its batch: this is a bug");
  used_ = 0;
}

void* Context::take(std::uint64_t bytes) {
  const std::span free = workspace_.as<std::byte>().subspan(used_);
  if (bytes > free.size()) {
    fail(Kind::kFailed, "a batch outgrew the planned workspace by {} bytes: this is a bug",
         bytes - free.size());
  }
  used_ += round_up(bytes, kCacheLine);
  return free.data();
}

}  // namespace millrace
