// Times one sampler on one core: the standard step's batches, from shuffling the seeds to the last
// byte in the slot. Prints one line of JSON.

#include <fmt/ranges.h>

#include <span>

#include "base/clock.h"
#include "base/error.h"
#include "engine/sampling/cpu/sampler.h"
#include "job/options.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "store/examples.h"
#include "store/shared_job.h"

namespace millrace {
namespace {

/// The nodes whose features the batch reads, each once.
std::uint64_t input_nodes(const Batch& batch, std::uint64_t nodes) {
  std::vector<bool> read(nodes);
  for (const auto& [table, rows] : batch.feature_rows()) {
    for (const NodeId row : rows) read[row] = true;
  }
  return std::count(read.begin(), read.end(), true);
}

void run(const Path& folder, std::string_view method) {
  constexpr std::uint64_t kUntimed = 5;
  constexpr std::uint64_t kTimed = 100;
  JobConfig config;
  config.samplers = config.trainers = config.threads = 1;
  config.queue_slots = config.hidden = 1;
  config.fanout = {10, 10, 10};
  config.batch_size = 1024;
  config.epochs = kUntimed + kTimed;
  config.no_eval = true;
  find_option("sample_type")->write(config, {std::string(method)});

  const Dataset dataset = open_dataset(folder);
  MemoryPlan plan =
      plan_memory(config, dataset.shape, dataset.features() != nullptr, available_memory());
  plan.features_mapped = true;  // A sampler never reads them.
  const LoadedJob job = load_job(config, dataset, plan_inputs(config, dataset), {}, plan, {});
  const Examples examples(config, job.shared);
  const Mapping slot = job.shared.map(kBatchQueue);
  const Schedule schedule(config, job.shared.shape.splits);
  CpuSampler sampler(examples.graphs(), sampling_of(config));

  double seconds = 0;
  std::uint64_t edges = 0;
  std::uint64_t inputs = 0;
  std::vector<std::uint64_t> rows(config.fanout.size());
  for (Ticket ticket = 0; ticket < kUntimed + kTimed; ++ticket) {
    const Stopwatch watch;
    examples.sample(sampler, schedule.key(ticket), slot.bytes());
    if (ticket < kUntimed) continue;
    seconds += watch.seconds();
    edges += read_batch(slot.bytes()).edges();
    for (std::size_t layer = 0; layer < rows.size(); ++layer)
      rows[layer] += read_batch(slot.bytes()).blocks[layer].destinations();
    inputs += input_nodes(read_batch(slot.bytes()), dataset.shape.nodes);
  }
  for (std::uint64_t& count : rows) count /= kTimed;
  fmt::print(
      "{{\"sample_ms\": {:.2f}, \"edges_per_batch\": {}, \"inputs_per_batch\": {}, \"rows\": "
      "{}}}\n",
      1000 * seconds / kTimed, edges / kTimed, inputs / kTimed, rows);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    if (argc != 2 && argc != 3)
      millrace::fail(millrace::Kind::kInvalid,
                     "usage: millrace-bench-sampler DATASET [SAMPLE_TYPE]");
    millrace::run(argv[1], argc == 3 ? argv[2] : "uniform");
    return 0;
  } catch (...) {
    return millrace::report_current_error();
  }
}
