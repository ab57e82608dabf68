// millrace-runner: trains with the workers' own loops and no services, for hosts that have no gRPC.
// It takes a few of `millrace train`'s flags, and prints one line of JSON.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "base/file.h"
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

void add_devices(CLI::App& app, const std::string& flag, std::vector<Device>& devices) {
  const auto parse = [flag, &devices](const std::vector<std::string>& words) {
    for (const std::string& word : words) devices.push_back(parse_device(word, flag));
  };
  app.add_option_function<std::vector<std::string>>(flag, parse, "One for each worker [cpu]")
      ->delimiter(',');
}

int run(int argc, char** argv) {
  CLI::App app("Trains with Millrace's engine alone.", "millrace-runner");
  JobConfig config;
  config.fanout = {10, 10, 10};
  config.batch_size = 1024;
  config.hidden = 256;
  config.learning_rate = 0.003;
  config.dropout = 0.5;
  std::string tested;
  app.option_defaults()->always_capture_default();
  CLI::Option* const out = app.add_option("--out", config.out_dir, "Folder for the model");
  app.add_option("DATASET", config.dataset)->needs(out);
  app.add_option("--self-test", tested, "Test this device, and train nothing");
  app.add_option("--fanout", config.fanout)
      ->delimiter(',')
      ->check(CLI::Range(1, 1000))
      ->expected(1, kMaxLayers);
  app.add_option("--batch-size", config.batch_size)->check(CLI::Range(1, 1'000'000));
  app.add_option("--hidden", config.hidden)->check(CLI::Range(1, 65'536));
  app.add_option("--epochs", config.epochs)->check(CLI::Range(1, 100'000));
  app.add_option("--max-steps", config.max_steps)->check(CLI::PositiveNumber);
  app.add_option("--lr", config.learning_rate)->check(CLI::PositiveNumber);
  app.add_option("--weight-decay", config.weight_decay)->check(CLI::NonNegativeNumber);
  app.add_option("--seed", config.seed);
  app.add_flag("!--no-eval", config.evaluate);
  app.add_option("--threads", config.threads)->check(CLI::Range(1, 1024));
  app.add_option("--cache-percentage", config.cache_share)->check(CLI::Range(0.0, 1.0));
  std::string precision = "f32";
  app.add_option("--precision", precision)->check(CLI::IsMember({"f32", "tf32", "bf16"}));
  std::string type;
  app.add_option("--feature-dtype", type)->check(CLI::IsMember({"f32", "f16"}));
  add_devices(app, "--sampler-devices", config.sampler_devices);
  add_devices(app, "--trainer-devices", config.trainer_devices);
  CLI11_PARSE(app, argc, argv);
  if (!tested.empty()) return run_self_test(parse_device(tested, "--self-test"));
  if (config.dataset.empty()) fail(Kind::kInvalid, "give a DATASET, or --self-test DEVICE.");

  for (const Precision each : {Precision::kTf32, Precision::kBf16}) {
    if (precision == name_of(each)) config.precision = each;
  }
  if (!type.empty()) config.feature_type = type == "f16" ? FeatureType::kF16 : FeatureType::kF32;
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
