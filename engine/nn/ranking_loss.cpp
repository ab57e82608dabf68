#include "engine/nn/ranking_loss.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/softplus.h>

#include "engine/sampling/ranking_pairs.h"

namespace millrace {
namespace {

void set_sums(const DeviceBatch& there, const at::Tensor& terms) {
  there.sums[0].copy_(terms.sum(at::kDouble));
  there.sums[1].zero_();
}

/// The logistic loss's, scaled as if each of the batch's `examples` had been one of the scorer's.
at::Tensor scorer_slopes(Context& context, const Batch& batch, const at::Tensor& scores,
                         std::int64_t examples) {
  const std::span offsets = batch.pair_offsets;
  const auto links = static_cast<std::int64_t>(offsets.size() / (1 + kScorerNegatives));
  const at::Tensor slopes =
      scores.detach()
          .to(at::kFloat)
          .sub(context.view(const_cast<float*>(offsets.data()), scores.sizes(), at::kFloat))
          .sigmoid_();
  slopes.narrow(0, 0, links).sub_(1);
  return slopes.mul_(static_cast<double>(examples) / static_cast<double>(links));
}

}  // namespace

at::Tensor normalize_rows(const at::Tensor& rows) {
  at::Tensor lengths = at::linalg_vector_norm(rows, 2, -1, /*keepdim=*/true).clamp_min_(1e-12);
  rows.div_(lengths);
  return lengths;
}

at::Tensor bpr_loss(const Objective& objective, const at::Tensor& logits,
                    const DeviceBatch& there) {
  const auto negatives = static_cast<std::int64_t>(objective.negatives);
  const at::Tensor by_turn = logits.view({1 + negatives, -1});
  const at::Tensor margins = by_turn.slice(0, 1).sub(by_turn[0]);
  set_sums(there, at::softplus(margins).div_(negatives));
  const at::Tensor slopes = margins.sigmoid().div_(negatives);
  return at::cat({slopes.sum(0, /*keepdim=*/true).neg_(), slopes}).view(logits.sizes());
}

Loss::Scored softmax_loss(Context& context, const Objective& objective, const at::Tensor& outputs,
                          const DeviceBatch& there, const at::Tensor& pair_scores) {
  const std::span places = there.batch.pairs;
  const auto examples = static_cast<std::int64_t>(there.batch.examples(objective));
  const auto listed = static_cast<std::int64_t>(places.size() - objective.shared_negatives);
  const std::int64_t width = outputs.size(1);
  const double steepness = 1 / objective.temperature;

  const at::Tensor rows = context.select({.hidden = outputs}, places).to(at::kFloat);
  const at::Tensor units = rows.detach();
  const at::Tensor lengths = normalize_rows(units);
  const at::Tensor gradient = context.tensor(units.sizes());
  // The sources or the targets of the pairs: a turn of true ones, and then those of false ones.
  const auto ends_in = [&](const at::Tensor& all, std::int64_t end) {
    return all.narrow(0, 0, listed).view({-1, examples, 2, width}).select(2, end);
  };
  const at::Tensor queries =
      context.tensor({examples, width}).copy_(ends_in(units, 0)[0]).mul_(steepness);
  const at::Tensor targets = ends_in(units, 1);
  at::Tensor of_sources = ends_in(gradient, 0);
  at::Tensor of_targets = ends_in(gradient, 1);

  // No cosine is above 1, so no exponential overflows.
  const at::Tensor logits = at::mul_out(of_targets, targets, queries).sum(2).sub_(steepness);
  const at::Tensor shares = logits.exp();
  const SharedKeys op{queries,
                      units.slice(0, listed),
                      static_cast<float>(steepness),
                      places.first(2 * examples),
                      places.subspan(listed),
                      shares.sum(0),
                      context.tensor(queries.sizes()),
                      gradient.slice(0, listed)};
  context.softmax_over_keys(op);
  set_sums(there, op.totals.log().sub_(logits[0]));

  shares.div_(op.totals)[0].sub_(1);
  at::mul_out(of_targets, shares.unsqueeze(2), queries);
  at::mul_out(of_sources, shares.unsqueeze(2), targets);
  of_sources[0].add_(op.query_gradient);
  of_sources.mul_(steepness);

  // A row's length has no gradient.
  at::Tensor products = context.tensor(units.sizes());
  const at::Tensor along = at::mul_out(products, gradient, units).sum(1, /*keepdim=*/true);
  gradient.addcmul_(units, along, -1).div_(lengths);
  return {rows, gradient,
          pair_scores.defined() ? scorer_slopes(context, there.batch, pair_scores, examples)
                                : at::Tensor()};
}

}  // namespace millrace
