#include "worker/sampler_loop.h"

#include "base/clock.h"
#include "engine/sampling/sampler.h"
#include "job/links.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "store/examples.h"
#include "worker/meter.h"

namespace millrace {
namespace {

/// A sampler's view of the job's shared memory.
class SamplerContext {
 public:
  SamplerContext(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 std::span<std::byte> queue)
      : config_(&config),
        shape_(job.shape),
        placement_(placement),
        pins_graph_(placement.device.is_gpu() && placement.graph_location == GraphLocation::kHost &&
                    job.graph_in_memory()),
        examples_(config, job, pins_graph_),
        queue_(queue) {}

  std::span<std::byte> queue_memory() const { return queue_; }

  std::unique_ptr<Sampler> on_cpu() const { return examples_.cpu_sampler(); }

  /// Null unless the sampler is on a GPU that can reach the graph.
  std::unique_ptr<Sampler> on_gpu(const Warn& warn,
                                  const decltype(GpuSamplerConfig::mirror)& mirror = {}) const {
    if (!placement_.device.is_gpu() ||
        (placement_.graph_location == GraphLocation::kHost && !pins_graph_))
      return nullptr;
    select_gpu(placement_.device);
    const Sampling sampling = sampling_of(*config_, shape_);
    return with_lookups(make_gpu_sampler({examples_.graphs(), placement_.graph_location, sampling,
                                          batch_bounds(*config_, shape_), queue_memory(), warn,
                                          examples_.dates(), mirror}),
                        sampling.topology);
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
  std::span<std::byte> queue_;
};

}  // namespace

void run_sampler(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 Meter& meter, const Warn& warn, const std::stop_token& retire) {
  const Mapping queue_memory = job.map(kBatchQueue);
  const BatchQueue queue = BatchQueue::attach(queue_memory.bytes());
  const Schedule schedule(config, job.shape.splits);
  // A refit of links has another graph, and a GPU may have room for only one.
  std::unique_ptr<SamplerContext> place;
  std::unique_ptr<Sampler> sampler;
  bool has_all_edges = false;
  const auto open = [&] {
    sampler.reset();
    place.reset();
    place = std::make_unique<SamplerContext>(config, has_all_edges ? job.for_refit() : job,
                                             placement, queue_memory.bytes());
    sampler = place->on_gpu(warn, [&] {
      const auto offered = queue.mirror();
      return offered && offered->gpu == placement.device.gpu ? std::optional(offered->handle)
                                                             : std::nullopt;
    });
    if (!sampler) sampler = place->on_cpu();
  };
  open();
  meter.update([](WorkerStats& stats) { stats.gpu_bytes = gpu_bytes_held(); });

  const Owner owner = sampler_owner(config, placement.rank);
  Stopwatch watch;
  while (!retire.stop_requested()) {
    std::optional<WriteLease> lease = meter.waiting([&] { return queue.claim(owner); });
    if (!lease) return;
    meter.add_time(kWait, watch.lap());
    const BatchKey key = schedule.key(queue.batch_of(lease->ticket()));
    if (refits_on_all_edges(config, job.shape) && has_all_edges != (key.phase == Phase::kRefit)) {
      has_all_edges = !has_all_edges;
      open();
    }
    place->sample(*sampler, key, lease->bytes());
    meter.update([&](WorkerStats& stats) {
      stats.count(read_batch(lease->bytes()));
      stats.seconds[kSample] += watch.lap();
    });
    lease->publish();
  }
}

SamplingTimes time_sampler(const JobConfig& config, const SharedJob& job,
                           const WorkerPlacement& placement, const Warn& warn) {
  const Mapping queue = job.map(kBatchQueue);
  const SamplerContext place(config, job, placement, queue.bytes());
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
