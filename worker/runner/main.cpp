// millrace-runner: trains with the workers' own loops and no services, for hosts that have no gRPC.
// It takes a few of `millrace train`'s flags, and prints one line of JSON.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "job/checks.h"
#include "job/options.h"
#include "worker/runner/local_job.h"
#include "worker/self_test.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

Json stage_milliseconds(const std::vector<WorkerStats>& workers) {
  Json stages = Json::object();
  std::uint64_t batches = 0;
  for (const WorkerStats& stats : workers) batches += stats.batches;
  for (std::size_t stage = 0; stage < kStageNames.size(); ++stage) {
    double seconds = 0;
    for (const WorkerStats& stats : workers) seconds += stats.seconds.at(stage);
    if (seconds > 0) stages[kStageNames.at(stage)] = 1000 * seconds / static_cast<double>(batches);
  }
  return stages;
}

Json describe(const LocalResult& result) {
  std::vector<double> seconds;
  seconds.reserve(result.epochs.size());
  for (const EpochReport& epoch : result.epochs) seconds.push_back(epoch.seconds);
  double hits = 0;
  double reads = 0;
  double edges = 0;
  double batches = 0;
  for (const WorkerStats& stats : result.trainers) {
    hits += static_cast<double>(stats.cache_hits);
    reads += static_cast<double>(stats.cache_hits + stats.cache_misses);
    edges += static_cast<double>(stats.train_edges);
    batches += static_cast<double>(stats.train_batches);
  }
  return {{"epoch_seconds", seconds},
          {"steps", result.epochs.back().steps},
          {"edges_per_batch", edges / batches},
          {"train_loss", result.epochs.back().train_loss},
          {"test_accuracy", result.test_accuracy ? Json(*result.test_accuracy) : Json()},
          {"cache_hit_rate", reads > 0 ? Json(hits / reads) : Json()},
          {"trainer_ms_per_batch", stage_milliseconds(result.trainers)},
          {"sampler_ms_per_batch", stage_milliseconds(result.samplers)}};
}

int run_self_test(Device device) {
  bool passed = true;
  for (const Check& check : self_test(device)) {
    fmt::print("{:<8}{}: {}\n", check.verdict(), check.name, check.detail);
    passed = passed && !check.failed();
  }
  return passed ? 0 : 1;
}

void add_flags(CLI::App& app, JobConfig& config) {
  for (const char* const key :
       {"out_dir",       "fanout",          "batch_size",       "hidden",
        "epochs",        "max_steps",       "learning_rate",    "weight_decay",
        "seed",          "threads",         "cache_percentage", "precision",
        "feature_dtype", "sampler_devices", "trainer_devices",  "model",
        "heads",         "sample_type",     "node_embeddings",  "feature_store",
        "layer_norm"}) {
    const Option& option = *find_option(key);
    const auto set = [&](const Words& words) {
      option.check(words);
      option.write(config, words);
    };
    CLI::Option* const flag =
        app.add_option_function<Words>(option.flag(), set, std::string(option.help));
    option.is_list ? flag->delimiter(',') : flag->expected(1)->allow_extra_args(false);
  }
  app.add_flag("--no-eval", config.no_eval);
}

int run(int argc, char** argv) {
  CLI::App app("Trains with Millrace's engine alone.", "millrace-runner");
  JobConfig config;
  config.fanout = {10, 10, 10};
  config.batch_size = 1024;
  config.epochs = config.threads = 1;
  config.keep_checkpoints = 0;
  std::string tested;
  add_flags(app, config);
  app.add_option("DATASET", config.dataset)->needs("--out");
  app.add_option("--self-test", tested, "Test this device, and train nothing");
  CLI11_PARSE(app, argc, argv);
  if (!tested.empty()) return run_self_test(parse_device(tested, "--self-test"));
  if (config.dataset.empty()) fail(Kind::kInvalid, "give a DATASET, or --self-test DEVICE.");

  check_together(config, /*architecture_known=*/true);
  config.samplers = std::max(1, static_cast<int>(config.sampler_devices.size()));
  config.trainers = std::max(1, static_cast<int>(config.trainer_devices.size()));
  config.batches_per_step = config.trainers;
  config.queue_slots = std::uint64_t{2} * (config.samplers + config.trainers);
  create_folder(config.out_dir);
  fmt::print("{}\n", describe(run_local_job(config, list_gpus_in_a_fork())).dump());
  return 0;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    return millrace::run(argc, argv);
  } catch (...) {
    return millrace::report_current_error();
  }
}
