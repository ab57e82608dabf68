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

  at::Tensor aggregate(const Source& source, const Block& block, Reduce reduce,
                       bool with_self) override;
  at::Tensor attend(const Source& source, const Block& block, const at::Tensor& queries,
                    const Dropout& dropout) override;
  at::Tensor finish(const at::Tensor& input, const at::Tensor& other, const RowNorm& norm,
                    const std::optional<Dropout>& activation) override;
  at::Tensor dense(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                   const std::optional<Dropout>& activation) override;

  int threads() const { return threads_; }
  MatrixLibrary library() const { return library_; }

  /// Calls `work` for each task below `tasks`, on whichever thread is free: a sampler may be
  /// holding one of the cores. Libraries called from `work` stay on that thread.
  void parallel(std::uint64_t tasks, const std::function<void(std::uint64_t task)>& work) const;

  /// Calls `work(first, count)` in parallel on runs of `rows` rows.
  void for_row_runs(
      std::uint64_t rows,
      const std::function<void(std::uint64_t first, std::uint64_t count)>& work) const;

  /// Calls `work(first, count, sum)` on a fixed number of runs of `rows` rows, each with `size`
  /// zeros to add to, and returns the sum of those in their order.
  at::Tensor sum_over_rows(
      std::uint64_t rows, std::int64_t size,
      const std::function<void(std::uint64_t first, std::uint64_t count, float* sum)>& work);

 private:
  int threads_;
  MatrixLibrary library_;
  HugeBuffer memory_;
};

}  // namespace millrace
