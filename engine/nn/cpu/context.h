#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>

#include "base/huge_buffer.h"
#include "engine/nn/matrix_library.h"

namespace millrace {

/// What the CPU operations run on: threads, a matrix library, and a workspace that is reserved
/// once and handed out afresh for each batch, so that no step allocates anything large.
class Context {
 public:
  Context(int threads, MatrixLibrary library, std::uint64_t workspace_bytes);

  int threads() const { return threads_; }
  MatrixLibrary library() const { return library_; }

  /// Calls `work` for each task below `tasks`, on whichever thread is free: a sampler may be
  /// holding one of the cores. Libraries called from `work` stay on that thread.
  void parallel(std::uint64_t tasks, const std::function<void(std::uint64_t task)>& work) const;

  /// An uninitialised f32 tensor in the workspace.
  at::Tensor tensor(at::IntArrayRef shape);

  /// An uninitialised array in the workspace.
  template <class T>
  std::span<T> array(std::uint64_t count) {
    return {static_cast<T*>(take(count * sizeof(T))), count};
  }

  /// Frees the whole workspace. Throws if a tensor in it is still alive.
  void reset();

  std::uint64_t bytes_in_use() const { return used_; }

 private:
  void* take(std::uint64_t bytes);

  int threads_;
  MatrixLibrary library_;
  HugeBuffer workspace_;
  std::uint64_t used_ = 0;
  std::atomic<int> live_tensors_ = 0;
};

}  // namespace millrace
