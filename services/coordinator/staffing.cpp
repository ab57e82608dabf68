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
      dataset_(from_message(survey.dataset())),
      host_{cores, from_message(survey.gpus())},
      placement_(place(wishes_, config_, dataset_, host_)) {}

v1::Order Staffing::order() const {
  v1::Order order;
  order.set_job_id(job_id_);
  *order.mutable_spec() =
      settle_spec(given_, placement_, host_.cores, slot_bytes(config_, dataset_));
  order.set_reason(placement_.reason);
  order.set_provisional(placement_.provisional);
  order.set_trial_sampler(name_of(placement_.trial_sampler));
  return order;
}

void Staffing::on_plan(const v1::Plan& plan) {
  host_.sampler_room = plan.sampler_room();
}

void Staffing::on_timings(const v1::Timings& timings) {
  constexpr double kShortest = 1e-6;
  StageTimes times{
      std::max(timings.train(), kShortest), std::max(timings.cpu_sample(), kShortest), {}};
  if (timings.has_gpu_sample()) times.gpu_sample = std::max(timings.gpu_sample(), kShortest);
  placement_ = place(wishes_, config_, dataset_, host_, times);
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
    const std::optional<Device> device =
        place_another_sampler(wishes_, config_, dataset_, host_, placement_);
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
