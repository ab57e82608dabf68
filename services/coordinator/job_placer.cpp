#include "services/coordinator/job_placer.h"

#include "base/text.h"
#include "job/shapes.h"
#include "plan/prediction_plan.h"
#include "services/api/job_spec.h"
#include "services/api/messages.h"
#include "services/api/spec_fields.h"
#include "worker/meter.h"

namespace millrace {

JobPlacer::JobPlacer(std::string job_id, v1::JobSpec given, int cores, const v1::Survey& survey)
    : job_id_(std::move(job_id)),
      given_(with_choices(std::move(given), survey.choices())),
      constraints_(constraints_of(to_config(given_))),
      config_(to_config(with_defaults(given_))),
      survey_(survey),
      dataset_(shape_for(config_, from_message(survey.dataset()))),
      host_{cores, from_message(survey.gpus())} {
  if (survey.has_worker_ports()) ports_ = survey.worker_ports();
  place_job();
}

v1::JobSpec JobPlacer::resolve(const Placement& placement, bool spare_slots) const {
  v1::JobSpec spec = given_;
  if (placement.batches_per_step)
    spec.set_batches_per_step(static_cast<std::int64_t>(*placement.batches_per_step));
  return resolve_spec(spec, placement, host_.cores,
                      spare_slots ? slot_bytes(config_, dataset_) : kSizeCeiling);
}

v1::JobSpec JobPlacer::in_this_queue(const Placement& placement) const {
  v1::JobSpec spec = resolve(placement, false);
  spec.set_queue_slots(resolved_.queue_slots());
  return spec;
}

/// Makes the plan that the node agent would.
MemoryPlan JobPlacer::plan(const v1::JobSpec& resolved) const {
  const JobConfig config = to_config(resolved);
  if (loaded_) return plan_workers_anew(config, dataset_, *loaded_, host_.gpus);
  return plan_memory(config, dataset_, survey_.has_features(),
                     {survey_.memory_bytes(), survey_.memory_source()}, host_.gpus);
}

MemoryPressure JobPlacer::pressure(const v1::JobSpec& resolved) const {
  if (ports_ && resolved.samplers() + resolved.trainers() > *ports_) return MemoryPressure::kNoRoom;
  try {
    const MemoryPlan memory = plan(resolved);
    if (memory.graph_mapped) return MemoryPressure::kGraphMapped;
    return memory.features_mapped ? MemoryPressure::kFeaturesMapped : MemoryPressure::kNone;
  } catch (const Error&) {
    return MemoryPressure::kNoRoom;
  }
}

Claim JobPlacer::claim() const {
  if (given_.has_prediction()) {
    const std::int64_t cores = resolved_.device() == v1::DEVICE_CPU ? resolved_.threads() : 0;
    return {static_cast<int>(std::min<std::int64_t>(host_.cores, cores)),
            1,
            survey_.prediction_bytes(),
            {}};
  }
  const v1::JobSpec spec = in_this_queue(placement_);
  const MemoryPlan memory = plan(spec);
  Claim claim;
  // Samplers take the cores that waiting trainers leave. A job that wants more than all runs alone.
  if (!has_gpu(placement_.trainers))
    claim.cores =
        static_cast<int>(std::min<std::int64_t>(host_.cores, spec.trainers() * spec.threads()));
  claim.ports = static_cast<int>(spec.samplers() + spec.trainers());
  std::map<std::string, std::uint64_t> shared;
  for (const JobArray& array : memory.shared_arrays(config_, dataset_)) {
    if (!memory.maps(array)) shared[array.name] = array.bytes;
  }
  shared["features " + std::string(name_of(memory.feature_type)) + survey_.features_form()] =
      std::ranges::find(memory.items, "features", &PlanItem::name)->bytes;
  claim.own_bytes = memory.total();
  for (const auto& [name, bytes] : shared) {
    if (bytes == 0) continue;
    claim.shared[fmt::format("{} {}", name, survey_.dataset_identity())] = bytes;
    claim.own_bytes -= bytes;
  }
  return claim;
}

void JobPlacer::set_room(std::uint64_t bytes, std::optional<int> ports) {
  if (loaded_)
    loaded_->budget.bytes =
        std::min({bytes, survey_.memory_bytes(), config_.memory_limit_bytes.value_or(bytes)});
  ports_ = ports;
}

/// Its agent takes whichever GPU is the freest when it starts.
void JobPlacer::place_prediction() {
  const std::uint64_t gpu_bytes = survey_.prediction_gpu_bytes();
  if (gpu_bytes > 0) gpus_with_room(host_.gpus, gpu_bytes);
  resolved_ = with_defaults(given_);
  resolved_.set_device(gpu_bytes > 0 ? v1::DEVICE_CUDA : v1::DEVICE_CPU);
  if (!resolved_.has_threads()) resolved_.set_threads(host_.cores);
}

void JobPlacer::place_job() {
  if (given_.has_prediction()) {
    place_prediction();
    return;
  }
  const auto bare = [&](const Placement& placement) { return pressure(resolve(placement, false)); };
  placement_ = place(constraints_, config_, dataset_, host_, bare, times_);
  // Every host must have as many trainers as the others, so none may choose by its own timing.
  if (config_.hosts > 1) {
    placement_.provisional = false;
    placement_.trial_sampler = kCpu;
  }
  // Spare slots are had only where they cost nothing.
  const MemoryPressure with_spares = pressure(resolve(placement_, true));
  resolved_ = resolve(placement_,
                      with_spares == bare(placement_) && with_spares != MemoryPressure::kNoRoom);
}

v1::Order JobPlacer::order() const {
  v1::Order order;
  order.set_job_id(job_id_);
  *order.mutable_spec() = resolved_;
  order.set_reason(placement_.reason);
  order.set_provisional(placement_.provisional);
  order.set_trial_sampler(name_of(placement_.trial_sampler));
  order.set_memory_bytes(survey_.memory_bytes());
  order.set_memory_source(survey_.memory_source());
  return order;
}

void JobPlacer::on_plan(const v1::Plan& plan) {
  MemoryPlan& loaded = loaded_.emplace();
  loaded.feature_type = from_message(plan.feature_dtype());
  loaded.features_mapped = plan.features_mapped();
  loaded.graph_mapped = plan.graph_mapped();
  loaded.cache_rows = plan.cache_rows();
  loaded.ranked = plan.ranked();
  loaded.owns_graph = dataset_.task->on_links();
  loaded.budget = {plan.available_bytes(), "left for it on its node"};
}

void JobPlacer::place_again(const v1::PlacementRequest& request) {
  host_.gpus = from_message(request.gpus());
  if (request.has_timings()) {
    const auto positive = [](double seconds) { return std::max(seconds, 1e-6); };
    const v1::Timings& timings = request.timings();
    StageTimes& times = times_.emplace(positive(timings.train()), positive(timings.cpu_sample()));
    if (timings.has_gpu_sample()) times.gpu_sample = positive(timings.gpu_sample());
  }
  place_job();
}

std::optional<v1::SamplerSet> JobPlacer::on_progress(const v1::Progress& progress) {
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
    const auto pressure_of = [&](const Placement& grown) { return pressure(in_this_queue(grown)); };
    const std::optional<Device> device = place_another_sampler(
        constraints_, config_, dataset_, host_, pressure_of, times_, placement_);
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
