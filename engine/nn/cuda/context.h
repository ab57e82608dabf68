#pragma once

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

  at::ScalarType activation_type() const override { return type_; }

 private:
  at::ScalarType type_;  ///< Of activations and their gradients.
  gpu::Buffer memory_;
};

}  // namespace millrace
