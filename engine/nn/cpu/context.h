#pragma once

#include <cstdint>
#include <functional>

#include "base/huge_buffer.h"
#include "engine/nn/context.h"
#include "engine/nn/matrix_library.h"

namespace millrace {

/// The operations on the CPU, in f32, on a number of threads and a matrix library.
class CpuContext final : public Context {
 public:
  CpuContext(int threads, MatrixLibrary library, std::uint64_t workspace_bytes);

  at::Tensor gather(const RowTable& features, const Block& block,
                    std::span<const NodeId> nodes) override;
  at::Tensor mean_and_self(const at::Tensor& input, const Block& block) override;
  at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                   const std::optional<Dropout>& activation) override;

  int threads() const { return threads_; }
  MatrixLibrary library() const { return library_; }

  /// Calls `work` for each task below `tasks`, on whichever thread is free: a sampler may be
  /// holding one of the cores. Libraries called from `work` stay on that thread.
  void parallel(std::uint64_t tasks, const std::function<void(std::uint64_t task)>& work) const;

 private:
  int threads_;
  MatrixLibrary library_;
  HugeBuffer memory_;
};

}  // namespace millrace
