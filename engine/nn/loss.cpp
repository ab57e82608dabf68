#include "engine/nn/loss.h"

#include <ATen/ops/_log_softmax.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/sum.h>

namespace millrace {
namespace {

void add_up(at::Tensor total, const at::Tensor& matrix) {
  at::sum_out(total, matrix, at::IntArrayRef{0, 1}, /*keepdim=*/false, at::kDouble);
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
                         bool learns) const {
  if (objective_.task != Task::kLink) {
    const at::Tensor wide = outputs.to(at::kFloat);
    return {wide, objective_.task == Task::kClassification
                      ? cross_entropy(context, wide.detach(), there, learns)
                      : by_value(wide.detach(), there, learns)};
  }
  // A pair's logit is the product of its ends' rows.
  const at::Tensor ends = context.select({.hidden = outputs}, there.batch.pairs)
                              .to(at::kFloat)
                              .view({-1, 2, outputs.size(1)});
  const at::Tensor values = ends.detach();
  const at::Tensor gradient = context.tensor(ends.sizes());
  at::Tensor of_first = gradient.select(1, 0);
  at::Tensor of_second = gradient.select(1, 1);
  at::mul_out(of_first, values.select(1, 0), values.select(1, 1));
  const at::Tensor slopes = by_value(of_first.sum(1, /*keepdim=*/true), there, learns);
  if (!learns) return {};
  at::mul_out(of_first, values.select(1, 1), slopes);
  at::mul_out(of_second, values.select(1, 0), slopes);
  return {ends, gradient};
}

at::Tensor Loss::cross_entropy(Context& context, const at::Tensor& logits, const DeviceBatch& there,
                               bool learns) const {
  const at::Tensor classes = there.targets.to(at::kLong).unsqueeze(1);
  at::Tensor log_softmax = context.tensor(logits.sizes());
  at::_log_softmax_out(log_softmax, logits, 1, /*half_to_float=*/false);
  const at::Tensor weights = class_weights_.defined()
                                 ? class_weights_.index_select(0, classes.view(-1)).unsqueeze(1)
                                 : at::Tensor();
  const at::Tensor losses = log_softmax.gather(1, classes).neg_();
  add_up(there.sums[0], weights.defined() ? losses.mul_(weights) : losses);
  const at::Tensor chosen = logits.argmax(1, /*keepdim=*/true);
  add_up(there.sums[1], chosen.eq(classes));
  if (!learns) {
    there.prediction.copy_(logits.size(1) == 2 ? logits.select(1, 1).sub(logits.select(1, 0))
                                               : chosen.view(-1));
    return {};
  }
  // Softmax less one-hot is taken in place in the workspace: autograd would allocate it, and with
  // many classes it is large.
  log_softmax.exp_().scatter_(1, classes, -1, "add");
  return weights.defined() ? log_softmax.mul_(weights) : log_softmax;
}

/// The squared error, or the logistic loss, averaged over an example's targets. A missing one adds
/// 0.
at::Tensor Loss::by_value(const at::Tensor& prediction, const DeviceBatch& there,
                          bool learns) const {
  const at::Tensor targets = there.targets.view(prediction.sizes());
  const at::Tensor share =
      targets.eq(targets).to(at::kFloat).div_(static_cast<double>(objective_.targets_each()));
  const at::Tensor truth = targets.nan_to_num();
  there.sums[1].zero_();
  if (!learns) there.prediction.copy_(prediction.view(-1));
  if (objective_.task == Task::kRegression) {
    const at::Tensor error = prediction.sub(truth);
    add_up(there.sums[0], error.square().mul_(share));
    return error.mul_(share).mul_(2);
  }
  const at::Tensor pull = class_weights_.defined() ? truth.mul(class_weights_) : truth;
  const at::Tensor push = truth.neg().add_(1);
  add_up(there.sums[0], at::softplus(prediction.neg())
                            .mul_(pull)
                            .addcmul_(at::softplus(prediction), push)
                            .mul_(share));
  return prediction.sigmoid().mul_(push.add_(pull)).sub_(pull).mul_(share);
}

}  // namespace millrace
