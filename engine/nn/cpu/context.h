#pragma once

#include <cstdint>
#include <functional>

#include <map>

#include "base/huge_buffer.h"
#include "engine/nn/context.h"
#include "engine/nn/cpu/products.h"

namespace millrace {

/// Writes a run of a gradient's rows to `out`. Each row is asked for once.
using GradientRows = std::function<void(std::uint64_t first, std::uint64_t count, float* out)>;

/// The operations on the CPU, on a number of threads. Its tensors are f32, but for those
/// of `dense_for_aggregate` on a bf16 unit.
class CpuContext final : public Context {
 public:
  CpuContext(int threads, Precision precision, std::uint64_t workspace_bytes,
             Bf16Unit unit = usable_bf16_unit());

  at::Tensor aggregate(const Source& source, const Block& block, Reduce reduce,
                       bool with_self) override;
  at::Tensor attend(const Source& source, const Block& block, const at::Tensor& queries,
                    const Dropout& dropout, const at::Tensor& own_scores) override;
  at::Tensor join(const std::vector<JoinPart>& parts) override;
  at::Tensor sum(const std::vector<JoinPart>& parts) override;
  DenseInput join_for_dense(const std::vector<JoinPart>& parts) override;
  DenseInput aggregate_for_dense(const Source& source, const Block& block, Reduce reduce,
                                 bool with_self) override;
  DenseInput attend_for_dense(const Source& source, const Block& block, const at::Tensor& queries,
                              const Dropout& dropout, const at::Tensor& own_scores) override;
  at::Tensor finish(const at::Tensor& input, const at::Tensor& other, const RowNorm& norm,
                    const std::optional<Dropout>& activation) override;
  at::Tensor dense(const DenseInput& input, const at::Tensor& weight, const at::Tensor& bias,
                   const std::optional<Dropout>& activation) override;
  Source dense_for_aggregate(const DenseInput& input, const at::Tensor& weight,
                             const at::Tensor& bias, const Dropout& activation) override;

  void softmax_over_keys(const SharedKeys& op) override;

  int threads() const { return threads_; }
  /// The time that `dense` has spent reading a table since the last call.
  double take_gather_seconds() { return gather_seconds_.exchange(0) / threads_; }

  /// Calls `work` for each task below `tasks`, on whichever thread is free: a sampler may be
  /// holding one of the cores.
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

  /// The CPU's, unless that is AMX and libtorch's oneDNN cannot use it.
  static Bf16Unit usable_bf16_unit();

 private:
  at::Tensor dense_as(at::ScalarType type, const DenseInput& input, const at::Tensor& weight,
                      const at::Tensor& bias, const std::optional<Dropout>& activation);
  at::Tensor make_now(const DenseInput& input) const;

  /// `with_self` is for one part. With `summed`, the parts share their columns.
  DenseInput aggregate_parts(const std::vector<JoinPart>& parts, bool with_self,
                             bool summed = false);

  /// Null unless the source is a dense layer's output that is only aggregated. Its readers may
  /// then leave a function here in place of its gradient. The dense layer has that write the rows a
  /// tile at a time, so they never reach memory.
  std::shared_ptr<GradientRows> deferred_gradient_of(const Source& source) const;

  int threads_;
  Precision precision_;
  Bf16Unit unit_;  ///< kNone in any other precision.
  std::atomic<double> gather_seconds_ = 0;
  /// By the autograd node of each dense layer, which owns it.
  std::map<const void*, std::weak_ptr<GradientRows>> deferred_;
  HugeBuffer memory_;
};

}  // namespace millrace
