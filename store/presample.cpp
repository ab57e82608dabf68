#include "store/presample.h"

#include <atomic>

#include "base/huge_buffer.h"
#include "base/parallel.h"
#include "engine/sampling/cpu/sampler.h"
#include "job/schedule.h"
#include "job/shapes.h"

namespace millrace {

void presample(const JobConfig& config, const DatasetShape& shape, const Examples& examples,
               int threads, const std::stop_token& stop,
               const std::function<void(const Batch&)>& visit) {
  const Schedule schedule(config, shape.splits);
  const std::uint64_t per_epoch = schedule.batches_in(Phase::kTrain, 0);
  std::atomic<std::uint64_t> next = 0;
  for_each_chunk(threads, 1, stop, [&](std::uint64_t /*thread*/, std::uint64_t /*count*/) {
    CpuSampler sampler(examples.graph(), sampling_of(config));
    const HugeBuffer slot(slot_bytes(config, shape), "a batch for pre-sampling");
    for (std::uint64_t i = 0; (i = next++) < per_epoch * config.presample_epochs;) {
      check_stop(stop);
      const BatchKey key{Phase::kPresample, i / per_epoch, i % per_epoch};
      examples.sample(sampler, key, slot.as<std::byte>());
      visit(read_batch(slot.as<std::byte>()));
    }
  });
}

}  // namespace millrace
