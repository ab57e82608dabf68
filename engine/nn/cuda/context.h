#pragma once

#include <deque>

#include "engine/gpu/memory.h"
#include "engine/nn/context.h"
#include "engine/nn/model_shape.h"

namespace millrace {

/// The operations on the selected GPU. They queue their work on the compute stream and return, so
/// the workspace can be handed out again while the last batch is still running.
class GpuContext final : public Context {
 public:
  GpuContext(Precision precision, std::uint64_t workspace_bytes);

  at::Tensor aggregate(const Source& source, const Block& block, Reduce reduce,
                       bool with_self) override;
  at::Tensor attend(const Source& source, const Block& block, const at::Tensor& queries,
                    const Dropout& dropout, const at::Tensor& own_scores) override;
  at::Tensor join(const std::vector<JoinPart>& parts) override;
  at::Tensor finish(const at::Tensor& input, const at::Tensor& other, const RowNorm& norm,
                    const std::optional<Dropout>& activation) override;
  at::Tensor dense(const DenseInput& input, const at::Tensor& weight, const at::Tensor& bias,
                   const std::optional<Dropout>& activation) override;
  Source dense_for_aggregate(const DenseInput& input, const at::Tensor& weight,
                             const at::Tensor& bias, const Dropout& activation) override;
  at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels,
                           const at::Tensor& class_weights, const at::Tensor& sums) override;

  at::ScalarType activation_type() const override { return type_; }
  void reset() override;

 protected:
  void* take(std::uint64_t bytes) override;

 private:
  /// The product alone. Its gradient is also that of `bias`, and passes through `activation`.
  at::Tensor product(const DenseInput& input, const at::Tensor& weight, const at::Tensor& bias,
                     const std::optional<Dropout>& activation);

  at::ScalarType type_;  ///< Of activations and their gradients.
  gpu::Buffer memory_;
  /// With MILLRACE_GPU_SEPARATE_ARRAYS=1, each array is allocated apart. That is slow, but shows
  /// compute-sanitizer where it ends and that it starts uninitialised.
  std::optional<std::deque<gpu::Buffer>> separate_;
};

}  // namespace millrace
