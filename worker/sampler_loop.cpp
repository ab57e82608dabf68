#include "worker/sampler_loop.h"

#include "base/clock.h"
#include "engine/sampling/sampler.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "store/examples.h"
#include "worker/meter.h"

namespace millrace {
namespace {

/// A sampler's view of the job's shared memory.
class SamplerContext {
 public:
  SamplerContext(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement)
      : config_(&config),
        shape_(job.shape),
        placement_(placement),
        pins_graph_(placement.device.is_gpu() && placement.graph_location == GraphLocation::kHost &&
                    job.graph_in_memory()),
        examples_(config, job, pins_graph_),
        queue_(job.map(kBatchQueue)),
        schedule_(config, job.shape.splits) {}

  std::span<std::byte> queue_memory() const { return queue_.bytes(); }
  const Schedule& schedule() const { return schedule_; }

  std::unique_ptr<Sampler> on_cpu() const { return examples_.cpu_sampler(); }

  /// Null unless the sampler is on a GPU that can reach the graph.
  std::unique_ptr<Sampler> on_gpu(const Warn& warn) const {
    if (!placement_.device.is_gpu() ||
        (placement_.graph_location == GraphLocation::kHost && !pins_graph_))
      return nullptr;
    select_gpu(placement_.device);
    return make_gpu_sampler({examples_.graphs(), placement_.graph_location,
                             sampling_of(*config_, shape_), batch_bounds(*config_, shape_),
                             queue_memory(), warn, examples_.dates()});
  }

  void sample(Sampler& sampler, const BatchKey& key, std::span<std::byte> slot) const {
    examples_.sample(sampler, key, slot);
  }

 private:
  const JobConfig* config_;
  DatasetShape shape_;
  WorkerPlacement placement_;
  bool pins_graph_;
  Examples examples_;
  Mapping queue_;
  Schedule schedule_;
};

}  // namespace

void run_sampler(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 Meter& meter, const Warn& warn, const std::stop_token& retire) {
  const SamplerContext place(config, job, placement);
  const BatchQueue queue = BatchQueue::attach(place.queue_memory());
  std::unique_ptr<Sampler> sampler = place.on_gpu(warn);
  if (!sampler) sampler = place.on_cpu();
  meter.update([](WorkerStats& stats) { stats.gpu_bytes = gpu_bytes_held(); });

  const Owner owner = sampler_owner(config, placement.rank);
  Stopwatch watch;
  while (!retire.stop_requested()) {
    std::optional<WriteLease> lease = meter.waiting([&] { return queue.claim(owner); });
    if (!lease) return;
    meter.add_time(kWait, watch.lap());
    place.sample(*sampler, place.schedule().key(queue.batch_of(lease->ticket())), lease->bytes());
    meter.update([&](WorkerStats& stats) {
      stats.count(read_batch(lease->bytes()));
      stats.seconds[kSample] += watch.lap();
    });
    lease->publish();
  }
}

SamplingTimes time_sampler(const JobConfig& config, const SharedJob& job,
                           const WorkerPlacement& placement, const Warn& warn) {
  const SamplerContext place(config, job, placement);
  const auto time = [&](Sampler& sampler) {
    return median_seconds([&](std::uint64_t i) {
      place.sample(sampler, {Phase::kPresample, i, 0},
                   place.queue_memory().first(slot_bytes(config, job.shape)));
    });
  };
  SamplingTimes times{time(*place.on_cpu()), std::nullopt};
  if (const std::unique_ptr<Sampler> sampler = place.on_gpu(warn)) times.gpu = time(*sampler);
  return times;
}

}  // namespace millrace
