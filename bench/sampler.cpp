// Times one sampler on one core: the standard step's batches, from shuffling the seeds to the last
// byte in the slot. Prints one line of JSON.

#include <span>

#include "base/clock.h"
#include "base/error.h"
#include "engine/sampling/cpu/uniform_sampler.h"
#include "worker/schedule.h"
#include "worker/shared_job.h"

namespace millrace {
namespace {

void run(const Path& folder) {
  constexpr std::uint64_t kUntimed = 5;
  constexpr std::uint64_t kTimed = 100;
  JobConfig config;
  config.fanout = {10, 10, 10};
  config.batch_size = 1024;
  config.epochs = kUntimed + kTimed;
  config.evaluate = false;

  const Dataset dataset = open_dataset(folder);
  MemoryPlan plan =
      plan_memory(config, dataset.shape, dataset.features.has_value(), available_memory());
  plan.features_mapped = true;  // A sampler never reads them.
  const LoadedJob job = load_job(config, dataset, plan, {});
  const Mapping offsets = job.shared.map(kOffsets);
  const Mapping neighbors = job.shared.map(kNeighbors);
  const Mapping splits = job.shared.map(kSeeds);
  const Mapping slot = job.shared.map(kBatchQueue);
  const Schedule schedule(config, job.shared.shape.splits);
  UniformSampler sampler({offsets.as<EdgeOffset>(), neighbors.as<NodeId>()}, config.fanout, 0);

  Stopwatch watch;
  std::uint64_t edges = 0;
  for (Ticket ticket = 0; ticket < kUntimed + kTimed; ++ticket) {
    if (ticket == kUntimed) watch.lap();
    const BatchKey key = schedule.key(ticket);
    sampler.sample(key, schedule.seeds(key, splits.as<NodeId>()), slot.bytes());
    if (ticket >= kUntimed) edges += read_batch(slot.bytes()).edges();
  }
  fmt::print("{{\"sample_ms\": {:.2f}, \"edges_per_batch\": {}}}\n",
             1000 * watch.seconds() / kTimed, edges / kTimed);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    if (argc != 2)
      millrace::fail(millrace::Kind::kInvalid, "usage: millrace-bench-sampler DATASET");
    millrace::run(argv[1]);
    return 0;
  } catch (...) {
    return millrace::report_current_error();
  }
}
