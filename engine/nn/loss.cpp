#include "engine/nn/loss.h"

#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/sum.h>

#include "engine/nn/ranking_loss.h"
#include "engine/tasks/tasks.h"

namespace millrace {
namespace {

/// What a task's `loss` is given. Its matrices have a row for each seed, or for each pair.
struct LossBatch {
  at::Tensor outputs;
  /// For LabelKind::kClass, a column of integers. Otherwise one for each output, and 0 if missing.
  at::Tensor labels;
  /// But for classes: each label's weight in its example's mean, which is 0 if it is missing.
  at::Tensor share;
  at::Tensor class_weights;  ///< Undefined for ones.
  bool learns = false;       ///< If not, the gradient is not used.
  Context* context = nullptr;
  const DeviceBatch* there = nullptr;

  /// Uninitialised, of the outputs' size, and in the workspace. A loss may take one.
  at::Tensor scratch() const { return context->tensor(outputs.sizes()); }
  void set_loss(const at::Tensor& terms) const { add_up(there->sums[0], terms); }
  // Only classes need these two. Otherwise none is correct, and the outputs are the predictions.
  void set_correct(const at::Tensor& flags) const { add_up(there->sums[1], flags); }
  void set_predictions(const at::Tensor& values) const { there->prediction.copy_(values.view(-1)); }

  static void add_up(at::Tensor total, const at::Tensor& matrix) {
    at::sum_out(total, matrix, at::IntArrayRef{0, 1}, /*keepdim=*/false, at::kDouble);
  }
};

at::Tensor apply_loss(const Objective& objective, LossBatch batch) {
  const at::Tensor& targets = batch.there->targets;
  if (objective.task == &kClassification && batch.learns) {
    at::Tensor fused = batch.context->cross_entropy(batch.outputs, targets, batch.class_weights,
                                                    batch.there->sums);
    if (fused.defined()) return fused;
  }
  if (objective.task->labels == LabelKind::kClass) {
    batch.labels = targets.to(at::kLong).unsqueeze(1);
  } else {
    const at::Tensor values = targets.view(batch.outputs.sizes());
    batch.labels = values.nan_to_num();
    batch.share =
        values.eq(values).to(at::kFloat).div_(static_cast<double>(objective.targets_each()));
    batch.there->sums[1].zero_();
    if (!batch.learns) batch.set_predictions(batch.outputs);
  }
  at::Tensor gradient;
  const auto try_task = [&]<class Type>(const Type* task) {
    if (task == objective.task) gradient = Type::loss(batch);
  };
  std::apply([&](const auto*... each) { (try_task(each), ...); }, kTasks);
  return gradient;
}

}  // namespace

Loss::Loss(Objective objective, const Context& context) : objective_(std::move(objective)) {
  std::vector<float>& weights = objective_.class_weights;
  if (!weights.empty())
    class_weights_ = at::from_blob(weights.data(), {std::ssize(weights)}, at::kFloat)
                         .clone()
                         .to(context.device());
}

Loss::Scored Loss::score(Context& context, const at::Tensor& outputs, const DeviceBatch& there,
                         bool learns, const at::Tensor& pair_scores) const {
  const auto gradient_by = [&](const at::Tensor& scored) {
    return apply_loss(objective_, {scored, {}, {}, class_weights_, learns, &context, &there});
  };
  if (!objective_.task->on_links()) {
    const at::Tensor wide = outputs.to(at::kFloat);
    return {wide, gradient_by(wide.detach())};
  }
  const bool cosines = objective_.link_loss == LinkLoss::kSoftmax;
  if (cosines && learns) return softmax_loss(context, objective_, outputs, there, pair_scores);
  // A pair's logit is the product of its ends' rows, plus its score.
  const at::Tensor ends = context.select({.hidden = outputs}, there.batch.pairs)
                              .to(at::kFloat)
                              .view({-1, 2, outputs.size(1)});
  const at::Tensor values = ends.detach();
  if (cosines) {
    const at::Tensor lengths = normalize_rows(values);
    values.mul_(lengths.pow(link_score_.length_power));
  }
  const at::Tensor gradient = context.tensor(ends.sizes());
  at::Tensor of_first = gradient.select(1, 0);
  at::Tensor of_second = gradient.select(1, 1);
  at::mul_out(of_first, values.select(1, 0), values.select(1, 1));
  const at::Tensor logits = of_first.sum(1, /*keepdim=*/true);
  const LinkScore weights = learns ? LinkScore() : link_score_;
  logits.mul_(weights.product).add_(weights.offset);
  if (pair_scores.defined()) logits.add_(pair_scores.detach(), weights.scorer);
  const at::Tensor slopes = learns && objective_.link_loss == LinkLoss::kBpr
                                ? bpr_loss(objective_, logits, there)
                                : gradient_by(logits);
  if (!learns) return {};
  at::mul_out(of_first, values.select(1, 1), slopes);
  at::mul_out(of_second, values.select(1, 0), slopes);
  return {ends, gradient, slopes};
}

}  // namespace millrace
