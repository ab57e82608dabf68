#include "services/coordinator/staffing.h"

#include "base/text.h"
#include "services/common/job_spec.h"
#include "services/common/messages.h"
#include "worker/meter.h"

namespace millrace {

Staffing::Staffing(std::string job_id, v1::JobSpec given, int cores, const v1::Survey& survey)
    : job_id_(std::move(job_id)),
      given_(std::move(given)),
      wishes_(to_wishes(given_)),
      config_(to_config(with_defaults(given_))),
      survey_(survey),
      dataset_(from_message(survey.dataset())),
      host_{cores, from_message(survey.gpus())} {
  place_job();
}

v1::JobSpec Staffing::settle(const Placement& placement, bool spare_slots) const {
  return settle_spec(given_, placement, host_.cores,
                     spare_slots ? slot_bytes(config_, dataset_) : kSizeCeiling);
}

/// Makes the plan that the node would.
Strain Staffing::strain(const v1::JobSpec& settled) const {
  if (survey_.has_worker_ports() &&
      settled.samplers() + settled.trainers() > survey_.worker_ports())
    return Strain::kNoRoom;
  const JobConfig config = to_config(settled);
  try {
    const MemoryPlan plan = loaded_ ? plan_workers_anew(config, dataset_, *loaded_, host_.gpus)
                                    : plan_memory(config, dataset_, survey_.has_features(),
                                                  {survey_.memory_bytes(), ""}, host_.gpus);
    if (plan.graph_mapped) return Strain::kGraphMapped;
    return plan.features_mapped ? Strain::kFeaturesMapped : Strain::kNone;
  } catch (const Error&) {
    return Strain::kNoRoom;
  }
}

void Staffing::place_job() {
  const auto bare = [&](const Placement& placement) { return strain(settle(placement, false)); };
  placement_ = place(wishes_, config_, dataset_, host_, bare, times_);
  // Spare slots are had only where they cost nothing.
  const Strain with_spares = strain(settle(placement_, true));
  settled_ = settle(placement_, with_spares == bare(placement_) && with_spares != Strain::kNoRoom);
}

v1::Order Staffing::order() const {
  v1::Order order;
  order.set_job_id(job_id_);
  *order.mutable_spec() = settled_;
  order.set_reason(placement_.reason);
  order.set_provisional(placement_.provisional);
  order.set_trial_sampler(name_of(placement_.trial_sampler));
  return order;
}

void Staffing::on_plan(const v1::Plan& plan) {
  MemoryPlan& loaded = loaded_.emplace();
  loaded.feature_type = from_message(plan.feature_dtype());
  loaded.features_mapped = plan.features_mapped();
  loaded.graph_mapped = plan.graph_mapped();
  loaded.cache_rows = plan.cache_rows();
  loaded.ranked = plan.ranked();
  loaded.budget.bytes = plan.available_bytes();
}

void Staffing::reconsider(const v1::Reconsider& news) {
  host_.gpus = from_message(news.gpus());
  if (news.has_timings()) {
    const auto positive = [](double seconds) { return std::max(seconds, 1e-6); };
    const v1::Timings& timings = news.timings();
    StageTimes& times = times_.emplace(positive(timings.train()), positive(timings.cpu_sample()));
    if (timings.has_gpu_sample()) times.gpu_sample = positive(timings.gpu_sample());
  }
  place_job();
}

std::optional<v1::SamplerSet> Staffing::on_progress(const v1::Progress& progress) {
  if (!placement_.max_samplers) return std::nullopt;
  std::vector<Device>& samplers = placement_.samplers;
  const std::optional<Rebalancer::Advice> advice = rebalancer_.observe(
      {.seconds = progress.seconds(),
       .batches = progress.trainers().batches(),
       .trainers_waited = seconds_in(progress.trainers(), kStageNames[kWait]),
       .samplers_worked = seconds_in(progress.samplers(), kStageNames[kSample])},
      static_cast<int>(placement_.trainers.size()), static_cast<int>(samplers.size()));
  if (!advice) return std::nullopt;

  v1::SamplerSet set;
  set.set_job_id(job_id_);
  if (advice->change > 0) {
    const auto in_this_queue = [&](const Placement& grown) {
      v1::JobSpec spec = settle(grown, false);
      spec.set_queue_slots(settled_.queue_slots());
      return strain(spec);
    };
    const std::optional<Device> device =
        place_another_sampler(wishes_, config_, dataset_, host_, in_this_queue, times_, placement_);
    if (!device) return std::nullopt;
    samplers.push_back(*device);
    set.set_reason(fmt::format("one more on {}, as the trainers waited {:.0f}% of the time",
                               name_of(*device), 100 * std::min(advice->waiting, 1.0)));
  } else {
    set.set_reason(fmt::format("one fewer, as {} had work for {:.1f}",
                               counted(samplers.size(), "sampler"), advice->busy_samplers));
    samplers.pop_back();
  }
  for (const Device device : samplers) set.add_devices(name_of(device));
  return set;
}

}  // namespace millrace
