#include "evaluation/evaluator.h"

#include <cmath>

#include "artifacts/reports.h"
#include "base/parallel.h"
#include "job/checks.h"
#include "job/links.h"
#include "job/shapes.h"
#include "worker/diagnostics.h"

namespace millrace {

LoadedJob load_here(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                    const std::stop_token& stop) {
  const MemoryPlan plan = plan_memory(config, shape_for(config, inputs.shape), inputs.can_be_mapped,
                                      available_memory().within(config.memory_limit_bytes));
  std::optional<InputFile> model;
  if (!config.init_from.empty()) model.emplace(config.init_from);
  return load_job(config, dataset, inputs, std::move(model), plan, stop);
}

Evaluator::Evaluator(const JobConfig& config, const SharedJob& job, const ModelCard& card,
                     std::stop_token stop)
    : config_(&config),
      job_(&job),
      card_(&card),
      stop_(std::move(stop)),
      examples_(config, job),
      sampler_(examples_.cpu_sampler()),
      slot_(slot_bytes(config, job.shape), "a batch to evaluate"),
      replica_(config, job, {}, slot_.as<std::byte>(), {}, {}, &card) {
  replica_.learner().set_link_score(card.link_score);
  if (ranks_links(config, job.shape))
    ranking_.emplace(
        config, job, 0, [](std::span<double> /*sums*/) {}, [this] { check_stop(stop_); });
}

Metrics Evaluator::measure_some(Phase phase, std::uint64_t most, const Edit& edit) {
  const std::uint64_t count = job_->shape.splits.at(split_of(phase));
  outcomes_.clear();
  Totals totals;
  for (std::uint64_t index = 0; index * config_->batch_size < count;
       index += ceil_div(count, most)) {
    check_stop(stop_);
    examples_.sample(*sampler_, {phase, 0, index}, slot_.as<std::byte>());
    const Batch batch = read_batch(slot_.as<std::byte>());
    if (edit) edit(batch);
    replica_.learner().evaluate(batch);
    for (const BatchScore& score : replica_.learner().take_scores()) {
      outcomes_.insert(outcomes_.end(), score.outcomes.begin(), score.outcomes.end());
      totals.loss += score.loss;
      totals.seeds += static_cast<double>(score.seeds);
    }
  }
  if (!std::isfinite(totals.loss))
    fail(Kind::kFailed,
         "the model gives no finite numbers on this dataset. Look for features far beyond those "
         "that it was trained on.");
  Metrics metrics = compute_metrics(replica_.objective(), outcomes_);
  metrics[kLoss] = totals.mean_loss();
  return metrics;
}

Evaluator::Measured Evaluator::measure(Phase phase) {
  const Split split = split_of(phase);
  Measured measured{measure_some(phase, job_->shape.splits.at(split), {}), {}, {}};
  if (ranking_) {
    LinkScore score = card_->link_score;
    const Metrics ranked = ranking_->measure(replica_.learner(), split, score, /*chooses=*/false);
    std::ranges::copy(std::span(ranked).subspan(kRecallAt10), &measured.metrics[kRecallAt10]);
  }
  measured.diagnostics =
      diagnose(*config_, *job_, replica_.objective(), replica_.facts(),
               {phase, outcomes_, card_->logit_offsets, ranking_ ? &*ranking_ : nullptr});
  const Metric selected = selected_metric(*config_, job_->shape);
  measured.baseline = measure_baseline(replica_.objective(), outcomes_,
                                       replica_.facts().baseline_prediction, selected);
  if (ranking_) ranking_->add_baselines(split, selected, measured.baseline);
  return measured;
}

}  // namespace millrace
