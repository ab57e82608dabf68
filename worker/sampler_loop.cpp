#include "worker/sampler_loop.h"

#include "base/clock.h"
#include "engine/sampling/cpu/uniform_sampler.h"
#include "shm/batch_queue.h"
#include "worker/schedule.h"

namespace millrace {

void run_sampler(const JobConfig& config, const SharedJob& job, int rank, Meter& meter) {
  const Mapping offsets = job.map(kOffsets);
  const Mapping neighbors = job.map(kNeighbors);
  const Mapping splits = job.map(kSeeds);
  const Mapping queue_memory = job.map(kBatchQueue);
  const BatchQueue queue = BatchQueue::attach(queue_memory.bytes());
  const Schedule schedule(config, job.shape.splits);
  UniformSampler sampler({offsets.as<EdgeOffset>(), neighbors.as<NodeId>()}, config.fanout,
                         config.seed);

  // Trainers own slots under their ranks, and samplers under the numbers after those.
  const auto owner = static_cast<Owner>(config.trainers + rank);
  Stopwatch watch;
  while (std::optional<WriteLease> lease = queue.claim(owner)) {
    meter.add_time(kWait, watch.lap());
    const BatchKey key = schedule.key(lease->ticket());
    sampler.sample(key, schedule.seeds(key, splits.as<NodeId>()), lease->bytes());
    meter.update([&](Tally& tally) {
      tally.count(read_batch(lease->bytes()));
      tally.seconds[kSample] += watch.lap();
    });
    lease->publish();
  }
}

}  // namespace millrace
