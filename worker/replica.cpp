#include "worker/replica.h"

#include <unistd.h>

#include "engine/collective/collective.h"
#include "engine/sampling/cpu/uniform_sampler.h"
#include "worker/schedule.h"
#include "worker/trainer_process.h"
#include "worker/trial.h"

namespace millrace {
namespace {

RowTable tiers(const JobConfig& config, const DatasetShape& shape, const Mapping& table,
               const Mapping& ranks, const Mapping& cache) {
  RowTable rows = feature_table(config, shape, table.bytes());
  rows.cache = {cache.bytes().data(), cache.bytes().size() / rows.cached_row_bytes(),
                ranks.as<std::uint32_t>().data()};
  return rows;
}

}  // namespace

Replica::Replica(const JobConfig& config, const SharedJob& job, const Seat& seat,
                 std::span<std::byte> batch_memory, const Await& await, const Warn& warn)
    : pins_features_(seat.device.is_gpu() && job.in_memory(kFeatureTable)),
      feature_memory_(job.map(kFeatureTable, pins_features_)),
      ranks_(job.map(kRanks)),
      cache_(job.map(kFeatureCache)),
      labels_(job.map(kLabelTable)),
      features_(tiers(config, job.shape, feature_memory_, ranks_, cache_)),
      learner_({.shape = model_shape(config, job.shape),
                .bounds = batch_bounds(config, job.shape),
                .learning_rate = config.learning_rate,
                .weight_decay = config.weight_decay,
                .dropout = config.dropout,
                .seed = config.seed,
                .threads = config.threads,
                .library = preferred_matrix_library(),
                .on_gpu = seat.device.is_gpu(),
                .precision = config.precision,
                .cache_rows = seat.cache_rows,
                .await = await,
                .warn = warn},
               {.features = features_,
                .labels = labels_.as<Label>(),
                .feature_file = config.dataset / "feat.bin",
                .feature_memory = pins_features_ ? feature_memory_.bytes() : std::span<std::byte>(),
                .batch_memory = batch_memory}) {
  remove_openmp_registration(getpid());
}

double time_trainer(const JobConfig& config, const SharedJob& job, const Seat& seat,
                    const Warn& warn) {
  const Mapping room = job.map(kBatchQueue);
  std::vector<Batch> batches;
  {
    const Mapping offsets = job.map(kOffsets);
    const Mapping neighbors = job.map(kNeighbors);
    const Mapping splits = job.map(kSeeds);
    UniformSampler sampler({offsets.as<EdgeOffset>(), neighbors.as<NodeId>()}, config.fanout,
                           config.seed);
    const Schedule schedule(config, job.shape.splits);
    const std::uint64_t size = slot_bytes(config, job.shape);
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(config.queue_slots, 4); ++i) {
      // Past the epochs that ranked the cache, whose batches would hit it more than others do.
      const BatchKey key{Phase::kPresample, config.presample_epochs + i, 0};
      const std::span slot = room.bytes().subspan(i * round_up(size, kCacheLine), size);
      sampler.sample(key, schedule.seeds(key, splits.as<NodeId>()), slot);
      batches.push_back(read_batch(slot));
    }
  }

  if (seat.device.is_gpu()) select_gpu(seat.device);
  Collective alone({.allgather = {}, .abandoned = [] { return false; }});
  Replica replica(
      config, job, seat, room.bytes(),
      [&](const std::function<bool()>& done) { alone.await(done, "finish a batch"); }, warn);
  return median_seconds([&](std::uint64_t i) {
    const Batch& batch = batches[i % batches.size()];
    replica.learner().learn(batch, 1.0 / static_cast<double>(batch.seeds().size()));
    replica.learner().update();
    replica.learner().take_scores(kBatchesInFlight - 1);
  });
}

}  // namespace millrace
